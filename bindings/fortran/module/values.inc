! Pointers to a field's values, for one NUMBER type.
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_field_values

    ! Local. The bounds are global indices and include the ghosts; components are a last dimension.
    ! The pointer is contiguous and holds while the field lives. After a failure it is null.
    interface offp_field_values
        module procedure values_1, values_2, values_3, values_4
    end interface

contains

    subroutine values_1(field, values, status)
        type(offp_field), intent(in) :: field
        NUMBER, pointer, intent(out) :: values(:)
        integer, intent(out), optional :: status
        NUMBER, pointer, contiguous :: flat(:)
        integer(c_int64_t) :: lo(1), hi(1)
        call find_values(field, flat, lo, hi, status)
        nullify (values)
        if (associated(flat)) values(lo(1):hi(1)) => flat
    end subroutine

    subroutine values_2(field, values, status)
        type(offp_field), intent(in) :: field
        NUMBER, pointer, intent(out) :: values(:, :)
        integer, intent(out), optional :: status
        NUMBER, pointer, contiguous :: flat(:)
        integer(c_int64_t) :: lo(2), hi(2)
        call find_values(field, flat, lo, hi, status)
        nullify (values)
        if (associated(flat)) values(lo(1):hi(1), lo(2):hi(2)) => flat
    end subroutine

    subroutine values_3(field, values, status)
        type(offp_field), intent(in) :: field
        NUMBER, pointer, intent(out) :: values(:, :, :)
        integer, intent(out), optional :: status
        NUMBER, pointer, contiguous :: flat(:)
        integer(c_int64_t) :: lo(3), hi(3)
        call find_values(field, flat, lo, hi, status)
        nullify (values)
        if (associated(flat)) values(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3)) => flat
    end subroutine

    subroutine values_4(field, values, status)
        type(offp_field), intent(in) :: field
        NUMBER, pointer, intent(out) :: values(:, :, :, :)
        integer, intent(out), optional :: status
        NUMBER, pointer, contiguous :: flat(:)
        integer(c_int64_t) :: lo(4), hi(4)
        call find_values(field, flat, lo, hi, status)
        nullify (values)
        if (associated(flat)) values(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3), lo(4):hi(4)) => flat
    end subroutine

    subroutine find_values(field, flat, lo, hi, status)
        type(offp_field), intent(in) :: field
        NUMBER, pointer, contiguous, intent(out) :: flat(:)
        integer(c_int64_t), intent(out) :: lo(:), hi(:)
        integer, intent(out), optional :: status
        NUMBER :: mold
        type(c_ptr) :: first
        integer(c_int) :: code
        mold = 0
        code = c_field_values(field, mold, size(lo), first, lo, hi)
        nullify (flat)
        if (code == OFFP_OK) call c_f_pointer(first, flat, [product(hi - lo + 1)])
        call finish("offp_field_values", code, status)
    end subroutine
