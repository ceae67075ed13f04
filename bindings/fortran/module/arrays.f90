! Arrays as the shim takes them.
module offpath_arrays
    use mpi, only: mpi_bottom_old => MPI_BOTTOM, mpi_in_place_old => MPI_IN_PLACE
    use mpi_f08, only: MPI_BOTTOM, MPI_IN_PLACE
    use offpath_c
    implicit none
    private
    public :: array_of, buffer_of, axes_of

contains

    type(c_array) function array_of(data)
        type(*), target, asynchronous :: data(..)
        call c_describe(data, array_of)
    end function

    ! MPI's special buffers are variables that are known by their address, in each of its modules.
    type(c_buffer) function buffer_of(data, count, type) result(buffer)
        type(*), target, asynchronous :: data(..)
        integer(c_int64_t), intent(in) :: count
        integer, intent(in) :: type
        buffer = c_buffer(array_of(data), count, type)
        if (is_either(array_of(MPI_IN_PLACE), array_of(mpi_in_place_old))) &
            buffer%array%form = OFFP_F_IN_PLACE
        if (is_either(array_of(MPI_BOTTOM), array_of(mpi_bottom_old))) &
            buffer%array%form = OFFP_F_BOTTOM
    contains
        logical function is_either(a, b)
            type(c_array), intent(in) :: a, b
            is_either = c_associated(buffer%array%address, a%address) .or. &
                c_associated(buffer%array%address, b%address)
        end function
    end function

    ! The shim refuses a list that is too long, by its length.
    pure type(c_axes) function axes_of(values) result(axes)
        integer(c_int64_t), intent(in) :: values(:)
        integer :: kept
        kept = min(size(values), size(axes%values))
        axes = c_axes(length=size(values))
        axes%values(:kept) = values(:kept)
    end function
end module
