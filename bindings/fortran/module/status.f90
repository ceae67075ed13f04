! Statuses, the last error and the version.
module offpath_status
    use, intrinsic :: iso_fortran_env, only: error_unit, output_unit
    use offpath_c
    implicit none
    private
    public :: offp_last_error, offp_version, finish, refuse

    integer, parameter, public :: OFFP_OK = 0, OFFP_ERR_ARG = 1, OFFP_ERR_STATE = 2, &
        OFFP_ERR_MISMATCH = 3, OFFP_ERR_TIMEOUT = 4, OFFP_ERR_NOMEM = 5, OFFP_ERR_NOSPACE = 6, &
        OFFP_ERR_IO = 7, OFFP_ERR_CORRUPT = 8, OFFP_ERR_UNSUPPORTED = 9, OFFP_ERR_MPI = 10, &
        OFFP_ERR_DEVICE = 11

contains

    ! Local. This thread's last failure in a call of this module.
    function offp_last_error() result(message)
        character(:), allocatable :: message
        call from_c(c_last_error(), message)
    end function

    ! Local.
    function offp_version() result(version)
        character(:), allocatable :: version
        call from_c(c_version(), version)
    end function

    ! Every call ends here. As with Fortran's stat=, a failure that nobody asks for is fatal.
    subroutine finish(name, code, status)
        character(*), intent(in) :: name
        integer(c_int), intent(in) :: code
        integer, intent(out), optional :: status
        integer :: outcome, ignored
        outcome = OFFP_OK
        if (code /= OFFP_OK) outcome = c_note_failure(code)
        if (present(status)) then
            status = outcome
        else if (outcome /= OFFP_OK) then
            flush (output_unit, iostat=ignored)
            write (error_unit, "(4a)") "offpath: ", name, ": ", offp_last_error()
            flush (error_unit)
            call c_abort()
            error stop 1
        end if
    end subroutine

    ! The code for finish of an argument that is refused.
    integer(c_int) function refuse(cause)
        character(*), intent(in) :: cause
        refuse = c_refuse_text(to_c(cause))
    end function
end module
