! heat [SIZE [STEPS [EVERY]]]: heat spreads through a periodic cube of SIZE^3 cells, with halo
! requests, a region for the report, and a checkpoint at every EVERY-th step. Run again, on any
! number of ranks, it goes on from there to the same bits; offpath ckpt prune heat --all resets it.
! It is heat.c with the axes in Fortran's order, so each goes on from the other's checkpoint.
!
!     gfortran -O3 -g heat.f90 $(pkg-config --cflags --libs offpath-fortran) -o heat
!     offpath run -n 2 -- ./heat
program heat
    use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
    use mpi_f08
    use offpath
    implicit none
    type(offp_comm) :: comm
    type(offp_queue) :: queue
    type(offp_grid) :: grid
    type(offp_field) :: field(2)
    type(offp_request) :: gather(2)
    type(offp_ckpt) :: ckpt
    real(real64), pointer, contiguous :: u(:, :, :), next(:, :, :)
    integer :: rank, n, steps, every, step, now, f
    integer :: first(3), count(3), last(3) ! this rank's cells, by their indices in the whole cube

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    n = argument(1, 48)
    steps = argument(2, 5000)
    every = argument(3, 250)
    if (n < 4 .or. every < 1) then
        write (error_unit, "(a)") "usage: heat [SIZE [STEPS [EVERY]]], with a size from 4"
        call MPI_Abort(MPI_COMM_WORLD, 2)
    end if

    ! A call that is given no status= ends the job if it fails, and says why.
    call offp_comm_create(MPI_COMM_WORLD, comm)
    call offp_queue_create("inline", queue)
    call offp_grid_create(comm, [n, n, n], grid, periodic=[.true., .true., .true.])
    call offp_grid_box(grid, first, count)
    last = first + count - 1
    do f = 1, 2
        call offp_field_create(grid, queue, MPI_REAL8, field(f), ghost=[1, 1, 1])
        call offp_halo_gather_init(field(f), OFFP_STAR, MPI_INFO_NULL, gather(f))
    end do

    now = 1
    call offp_field_values(field(now), u)
    call offp_ckpt_open(comm, "heat", MPI_INFO_NULL, ckpt)
    call offp_ckpt_protect_field(ckpt, "u", field(now))
    call offp_ckpt_restore(ckpt, step)
    if (step < 0) then
        u(first(1):min(last(1), n / 4), first(2):min(last(2), n / 3), &
          first(3):min(last(3), n / 2)) = 100
        step = 0
    else if (rank == 0) then
        print "(a, i0)", "going on from step ", step
    end if
    do while (step < steps)
        call offp_field_values(field(3 - now), next)
        call offp_region_begin("step")
        call offp_enqueue_start(queue, gather(now))
        call offp_enqueue_wait(queue, gather(now))
        call update(u, next)
        call offp_region_end("step")
        now = 3 - now
        u => next
        step = step + 1
        if (mod(step, every) == 0) then
            call offp_ckpt_protect_field(ckpt, "u", field(now))
            call offp_ckpt_save(ckpt, step)
        end if
    end do
    call print_result()

    call offp_ckpt_close(ckpt)
    do f = 1, 2
        call offp_request_free(gather(f))
        call offp_field_free(field(f))
    end do
    call offp_grid_free(grid)
    call offp_queue_free(queue)
    call offp_comm_free(comm)
    call MPI_Finalize()

contains

    integer function argument(position, otherwise)
        integer, intent(in) :: position, otherwise
        character(32) :: text
        integer :: failure
        argument = otherwise
        if (position > command_argument_count()) return
        call get_command_argument(position, text)
        read (text, "(i32)", iostat=failure) argument
        if (failure /= 0) argument = 0
    end function

    ! The brackets fix the order of the sum, and with it every bit.
    subroutine update(old, new)
        real(real64), contiguous, intent(in) :: old(first(1) - 1:, first(2) - 1:, first(3) - 1:)
        real(real64), contiguous, intent(inout) :: new(first(1) - 1:, first(2) - 1:, first(3) - 1:)
        real(real64) :: around
        integer :: i, j, k
        do k = first(3), last(3)
            do j = first(2), last(2)
                do i = first(1), last(1)
                    around = (old(i, j, k - 1) + old(i, j, k + 1)) + old(i, j - 1, k)
                    around = ((around + old(i, j + 1, k)) + old(i - 1, j, k)) + old(i + 1, j, k)
                    new(i, j, k) = 0.25_real64 * old(i, j, k) + 0.125_real64 * around
                end do
            end do
        end do
    end subroutine

    ! The checksum has every bit of every cell, and does not depend on the split. It is a sum modulo
    ! 2^64; Fortran's integers do not wrap around, so it is taken in wider ones.
    subroutine print_result()
        integer, parameter :: wide = selected_int_kind(38)
        character(*), parameter :: hex = "0123456789abcdef"
        integer(wide) :: total, cell
        integer(int64) :: halves(2)
        character(16) :: corner, checksum
        integer :: i, j, k, digit
        total = 0
        do k = first(3), last(3)
            do j = first(2), last(2)
                do i = first(1), last(1)
                    cell = ((k - 1_wide) * n + j - 1) * n + i - 1
                    total = ibits(total + transfer(u(i, j, k), 0_int64) * (2 * cell + 1), 0, 64)
                end do
            end do
        end do
        halves = int([ibits(total, 0, 32), ibits(total, 32, 32)], int64)
        call MPI_Allreduce(MPI_IN_PLACE, halves, 2, MPI_INTEGER8, MPI_SUM, MPI_COMM_WORLD)
        if (rank /= 0) return

        total = halves(1) + halves(2) * 2_wide**32
        do i = 1, 16
            digit = int(ibits(total, 64 - 4 * i, 4)) + 1
            checksum(i:i) = hex(digit:digit)
        end do
        write (corner, "(f16.6)") u(1, 1, 1)
        print "(a, i0, 4a)", "step ", step, ": corner ", trim(adjustl(corner)), ", checksum ", &
            checksum
    end subroutine
end program
