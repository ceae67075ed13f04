! Named parts of a run, for the report.
module offpath_regions
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_region_begin, offp_region_end, offp_region_metrics

    type, public, bind(C) :: offp_metrics
        integer(c_size_t), private :: size = 0
        integer(c_int64_t) :: entries = 0
        real(c_double) :: elapsed = 0, useful = 0, communicating = 0
        integer(c_int) :: late_rank = -1
        real(c_double) :: parallel_efficiency = 0
        real(c_double) :: mpi_parallel_efficiency = 0
        real(c_double) :: mpi_communication_efficiency = 0
        real(c_double) :: mpi_load_balance = 0
        real(c_double) :: mpi_load_balance_in_node = 0
        real(c_double) :: mpi_load_balance_between_nodes = 0
        real(c_double) :: openmp_parallel_efficiency = 0
        real(c_double) :: openmp_serialization_efficiency = 0
        real(c_double) :: openmp_load_balance = 0
        real(c_double) :: openmp_scheduling_efficiency = 0
        real(c_double) :: offload_efficiency = 0
        real(c_double), private :: spare(16) = 0 ! for later members, since the size must stay
    end type

contains

    ! Local.
    subroutine offp_region_begin(name, status)
        character(*), intent(in) :: name
        integer, intent(out), optional :: status
        call finish("offp_region_begin", c_region_begin(to_c(name)), status)
    end subroutine

    ! Local.
    subroutine offp_region_end(name, status)
        character(*), intent(in) :: name
        integer, intent(out), optional :: status
        call finish("offp_region_end", c_region_end(to_c(name)), status)
    end subroutine

    ! Collective with `comm`, and local without. Without `name` it is the whole run.
    subroutine offp_region_metrics(comm, name, metrics, status)
        type(offp_comm), intent(in), optional :: comm
        character(*), intent(in), optional :: name
        type(offp_metrics), intent(out), target :: metrics
        integer, intent(out), optional :: status
        character(:, c_char), allocatable, target :: text
        type(c_ptr) :: ranks, region
        ranks = c_null_ptr
        if (present(comm)) then
            ranks = c_handle(comm)
            if (.not. c_associated(ranks)) then ! which C would take for a local call
                call finish("offp_region_metrics", &
                    refuse("the communicator has not been created, or has been freed"), status)
                return
            end if
        end if
        region = c_null_ptr
        if (present(name)) then
            text = to_c(name)
            region = c_loc(text)
        end if
        metrics%size = c_sizeof(metrics)
        call finish("offp_region_metrics", c_region_metrics(ranks, region, c_loc(metrics)), status)
    end subroutine
end module
