! The opaque handles, laid out as in shim/shim.h. A handle is null until it is created.
! Programs hold them by value, so their sizes are fixed for good.
module offpath_handles
    use, intrinsic :: iso_c_binding, only: c_bool, c_int, c_int64_t, c_null_ptr, c_ptr
    implicit none
    private
    public :: c_handle

    type, public, bind(C) :: offp_comm
        private
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int) :: rank = 0, size = 0
        integer(c_int64_t) :: spare(2) = 0
    end type

    type, public, bind(C) :: offp_queue
        private
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, public, bind(C) :: offp_request
        private
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, public, bind(C) :: offp_grid
        private
        type(c_ptr) :: handle = c_null_ptr
        type(offp_comm) :: comm
        integer(c_int) :: ndims = 0
        integer(c_int64_t) :: last_face(3) = 0, spare(4) = 0
    end type

    type, public, bind(C) :: offp_field
        private
        type(c_ptr) :: handle = c_null_ptr
        integer(c_int) :: ndims = 0, components = 0, ghost(3) = 0, number = 0
        integer(c_int64_t) :: value_bytes = 0
        logical(c_bool) :: is_contiguous = .false.
        integer(c_int64_t) :: spare(4) = 0
    end type

    type, public, bind(C) :: offp_ckpt
        private
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! The library's pointer.
    interface c_handle
        module procedure of_comm, of_queue, of_request, of_grid, of_field, of_ckpt
    end interface

contains

    elemental type(c_ptr) function of_comm(comm)
        type(offp_comm), intent(in) :: comm
        of_comm = comm%handle
    end function

    elemental type(c_ptr) function of_queue(queue)
        type(offp_queue), intent(in) :: queue
        of_queue = queue%handle
    end function

    elemental type(c_ptr) function of_request(request)
        type(offp_request), intent(in) :: request
        of_request = request%handle
    end function

    elemental type(c_ptr) function of_grid(grid)
        type(offp_grid), intent(in) :: grid
        of_grid = grid%handle
    end function

    elemental type(c_ptr) function of_field(field)
        type(offp_field), intent(in) :: field
        of_field = field%handle
    end function

    elemental type(c_ptr) function of_ckpt(ckpt)
        type(offp_ckpt), intent(in) :: ckpt
        of_ckpt = ckpt%handle
    end function
end module
