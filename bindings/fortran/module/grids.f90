! The calls on grids and fields that have one form only.
module offpath_grids
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_grid_free, offp_field_free, offp_halo_fill_init, offp_field_read
    public :: offp_field_write, offp_field_check_write

    integer, parameter, public :: OFFP_STAR = 0, OFFP_BOX = 1
    integer, parameter, public :: OFFP_FILL_NONE = 0, OFFP_FILL_VALUE = 1, OFFP_FILL_MIRROR = 2

contains

    ! Local.
    subroutine offp_grid_free(grid, status)
        type(offp_grid), intent(inout) :: grid
        integer, intent(out), optional :: status
        integer(c_int) :: code
        code = c_grid_free(c_handle(grid))
        if (code == OFFP_OK) grid = offp_grid()
        call finish("offp_grid_free", code, status)
    end subroutine

    ! Local.
    subroutine offp_field_free(field, status)
        type(offp_field), intent(inout) :: field
        integer, intent(out), optional :: status
        integer(c_int) :: code
        code = c_field_free(c_handle(field))
        if (code == OFFP_OK) field = offp_field()
        call finish("offp_field_free", code, status)
    end subroutine

    ! Local. sides(1, axis) is the fill at the low end, and sides(2, axis) at the high end.
    ! values(component, end, axis) has the field's type; the default is zeros.
    subroutine offp_halo_fill_init(field, sides, request, values, status)
        type(offp_field), intent(in) :: field
        integer, intent(in) :: sides(:, :)
        type(offp_request), intent(out) :: request
        type(*), intent(in), optional :: values(..)
        integer, intent(out), optional :: status
        call finish("offp_halo_fill_init", &
            c_halo_fill_init(field, shape(sides), sides, values, request), status)
    end subroutine

    ! Collective.
    subroutine offp_field_read(field, path, status)
        type(offp_field), intent(in) :: field
        character(*), intent(in) :: path
        integer, intent(out), optional :: status
        call finish("offp_field_read", c_field_read(c_handle(field), to_c(path)), status)
    end subroutine

    ! Collective.
    subroutine offp_field_write(field, name, path, status)
        type(offp_field), intent(in) :: field
        character(*), intent(in) :: name, path
        integer, intent(out), optional :: status
        call finish("offp_field_write", &
            c_field_write(c_handle(field), to_c(name), to_c(path)), status)
    end subroutine

    ! Collective.
    subroutine offp_field_check_write(field, name, path, status)
        type(offp_field), intent(in) :: field
        character(*), intent(in) :: name, path
        integer, intent(out), optional :: status
        call finish("offp_field_check_write", &
            c_field_check_write(c_handle(field), to_c(name), to_c(path)), status)
    end subroutine
end module
