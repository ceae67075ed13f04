! The calls that take or give extents, indices and steps, for one index_kind.
    use offpath_arrays
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_grid_create, offp_grid_box, offp_field_block, offp_file_shape, offp_ckpt_save
    public :: offp_ckpt_last_step, offp_ckpt_restore, offp_ckpt_restore_step, offp_ckpt_steps

    interface offp_grid_create
        module procedure grid_create
    end interface
    interface offp_grid_box
        module procedure grid_box
    end interface
    interface offp_field_block
        module procedure field_block
    end interface
    interface offp_file_shape
        module procedure file_shape
    end interface
    interface offp_ckpt_save
        module procedure ckpt_save
    end interface
    interface offp_ckpt_last_step
        module procedure ckpt_last_step
    end interface
    interface offp_ckpt_restore
        module procedure ckpt_restore
    end interface
    interface offp_ckpt_restore_step
        module procedure ckpt_restore_step
    end interface
    interface offp_ckpt_steps
        module procedure ckpt_steps
    end interface

contains

    ! Collective. The grid has as many axes as `extent` has elements.
    subroutine grid_create(comm, extent, grid, periodic, ranks, start, count, status)
        type(offp_comm), intent(in) :: comm
        integer(index_kind), intent(in) :: extent(:)
        type(offp_grid), intent(out) :: grid
        logical, intent(in), optional :: periodic(:)
        integer, intent(in), optional :: ranks(:)
        integer(index_kind), intent(in), optional :: start(:), count(:)
        integer, intent(out), optional :: status
        type(c_axes) :: wraps, split, first, cells
        if (present(periodic)) wraps = axes_of(merge(1_c_int64_t, 0_c_int64_t, periodic))
        if (present(ranks)) split = axes_of(int(ranks, c_int64_t))
        if (present(start)) first = axes_of(int(start, c_int64_t))
        if (present(count)) cells = axes_of(int(count, c_int64_t))
        call finish("offp_grid_create", &
            c_grid_create(comm, axes_of(int(extent, c_int64_t)), wraps, split, first, cells, &
                grid), status)
    end subroutine

    ! Local. The cells that this rank owns.
    subroutine grid_box(grid, start, count, status)
        type(offp_grid), intent(in) :: grid
        integer(index_kind), intent(out) :: start(:), count(:)
        integer, intent(out), optional :: status
        type(c_axes) :: first, cells
        integer(c_int) :: code
        code = c_grid_box(grid, first, cells)
        if (code == OFFP_OK) code = narrow_box(first, cells, start, count)
        call finish("offp_grid_box", code, status)
    end subroutine

    ! Local. The values that this rank owns; on a staggered axis, that may be one more than cells.
    subroutine field_block(field, start, count, status)
        type(offp_field), intent(in) :: field
        integer(index_kind), intent(out) :: start(:), count(:)
        integer, intent(out), optional :: status
        type(c_axes) :: first, cells
        integer(c_int) :: code
        code = c_field_block(field, first, cells)
        if (code == OFFP_OK) code = narrow_box(first, cells, start, count)
        call finish("offp_field_block", code, status)
    end subroutine

    ! Collective. `extent` gets an element for each axis, the file's last first.
    subroutine file_shape(comm, path, extent, status)
        type(offp_comm), intent(in) :: comm
        character(*), intent(in) :: path
        integer(index_kind), allocatable, intent(out) :: extent(:)
        integer, intent(out), optional :: status
        integer(c_int64_t) :: found(3)
        integer(c_int) :: code, ndims
        code = c_file_shape(c_handle(comm), to_c(path), ndims, found)
        if (code == OFFP_OK) code = check_range(found)
        if (code == OFFP_OK) extent = int(found(ndims:1:-1), index_kind)
        call finish("offp_file_shape", code, status)
    end subroutine

    ! Collective.
    subroutine ckpt_save(ckpt, step, status)
        type(offp_ckpt), intent(in) :: ckpt
        integer(index_kind), intent(in) :: step
        integer, intent(out), optional :: status
        call finish("offp_ckpt_save", c_ckpt_save(c_handle(ckpt), int(step, c_int64_t)), status)
    end subroutine

    ! Local.
    subroutine ckpt_last_step(ckpt, step, status)
        type(offp_ckpt), intent(in) :: ckpt
        integer(index_kind), intent(inout) :: step
        integer, intent(out), optional :: status
        integer(c_int64_t) :: found
        integer(c_int) :: code
        code = c_ckpt_last_step(c_handle(ckpt), found)
        if (code == OFFP_OK) code = check_range([found])
        if (code == OFFP_OK) step = int(found, index_kind)
        call finish("offp_ckpt_last_step", code, status)
    end subroutine

    ! Collective. `step` is -1 only if none was ever saved; a failure leaves it as it is.
    subroutine ckpt_restore(ckpt, step, status)
        type(offp_ckpt), intent(in) :: ckpt
        integer(index_kind), intent(inout) :: step
        integer, intent(out), optional :: status
        integer(c_int64_t) :: found
        integer(c_int) :: code
        code = c_ckpt_restore(c_handle(ckpt), found)
        if (code == OFFP_OK) code = check_range([found])
        if (code == OFFP_OK) step = int(found, index_kind)
        call finish("offp_ckpt_restore", code, status)
    end subroutine

    ! Collective.
    subroutine ckpt_restore_step(ckpt, step, status)
        type(offp_ckpt), intent(in) :: ckpt
        integer(index_kind), intent(in) :: step
        integer, intent(out), optional :: status
        call finish("offp_ckpt_restore_step", &
            c_ckpt_restore_step(c_handle(ckpt), int(step, c_int64_t)), status)
    end subroutine

    ! Collective. The steps of all versions that seem whole, newest first.
    subroutine ckpt_steps(ckpt, steps, status)
        type(offp_ckpt), intent(in) :: ckpt
        integer(index_kind), allocatable, intent(out) :: steps(:)
        integer, intent(out), optional :: status
        integer(c_int64_t), allocatable :: found(:)
        integer(c_int) :: code, count
        count = 16
        do
            allocate (found(count))
            code = c_ckpt_steps(c_handle(ckpt), size(found), found, count)
            if (code /= OFFP_OK) exit
            if (count <= size(found)) exit
            deallocate (found)
        end do
        if (code == OFFP_OK) code = check_range(found(:count))
        if (code == OFFP_OK) steps = int(found(:count), index_kind)
        call finish("offp_ckpt_steps", code, status)
    end subroutine

    integer(c_int) function check_range(values) result(code)
        integer(c_int64_t), intent(in) :: values(:)
        code = OFFP_OK
        if (any(values > huge(0_index_kind))) &
            code = refuse("the result is too large for its variable; use integer(int64)")
    end function

    integer(c_int) function narrow_box(first, cells, start, count) result(code)
        type(c_axes), intent(in) :: first, cells
        integer(index_kind), intent(out) :: start(:), count(:)
        if (size(start) /= first%length .or. size(count) /= first%length) then
            code = refuse("start and count must have an element for each axis of the grid")
        else
            code = check_range([first%values, first%values + cells%values - 1])
        end if
        if (code /= OFFP_OK) return
        start = int(first%values(:size(start)), index_kind)
        count = int(cells%values(:size(count)), index_kind)
    end function
