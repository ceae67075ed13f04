! The calls, other than messages and collectives, that take MPI's handles, for one form of those.
    use offpath_arrays
    use offpath_c
    use offpath_halos
    use offpath_status
    implicit none
    private
    public :: offp_comm_create, offp_field_create, offp_halo_gather_init, offp_halo_scatter_init
    public :: offp_index_gather_init, offp_index_scatter_init, offp_ckpt_open

    interface offp_comm_create
        module procedure comm_create
    end interface
    interface offp_field_create
        module procedure field_create
    end interface
    interface offp_halo_gather_init
        module procedure halo_gather_init
    end interface
    interface offp_halo_scatter_init
        module procedure halo_scatter_init
    end interface
    interface offp_index_gather_init
        module procedure index_gather_init
    end interface
    interface offp_index_scatter_init
        module procedure index_scatter_init
    end interface
    interface offp_ckpt_open
        module procedure ckpt_open
    end interface

contains

    ! Collective.
    subroutine comm_create(mpi, comm, status)
        HANDLE(MPI_Comm), intent(in) :: mpi
        type(offp_comm), intent(out) :: comm
        integer, intent(out), optional :: status
        call finish("offp_comm_create", c_comm_create(FINT(mpi), comm), status)
    end subroutine

    ! Collective. `data` has exactly the field's shape, ghosts included, and may be a section.
    subroutine field_create(grid, queue, type, field, ghost, components, staggered_axes, data, &
            status) bind(C, name="")
        type(offp_grid), intent(in) :: grid
        type(offp_queue), intent(in) :: queue
        HANDLE(MPI_Datatype), intent(in) :: type
        type(offp_field), intent(out) :: field
        integer(c_int), intent(in), optional :: ghost(:), components, staggered_axes(:)
        type(*), intent(inout), target, asynchronous, optional :: data(..)
        integer(c_int), intent(out), optional :: status
        type(c_axes) :: widths, staggered
        if (present(ghost)) widths = axes_of(int(ghost, c_int64_t))
        if (present(staggered_axes)) staggered = axes_of(int(staggered_axes, c_int64_t))
        call finish("offp_field_create", &
            c_field_create(grid, c_handle(queue), FINT(type), &
                widths, components, staggered, data, field), status)
    end subroutine

    ! Collective. `fields` is one field or an array.
    subroutine halo_gather_init(fields, shape, hints, request, status)
        type(offp_field), intent(in), contiguous, target :: fields(..)
        integer, intent(in) :: shape
        HANDLE(MPI_Info), intent(in) :: hints
        type(offp_request), intent(out) :: request
        integer, intent(out), optional :: status
        call finish("offp_halo_gather_init", halo_init(fields, shape, FINT(hints), request), status)
    end subroutine

    ! Collective. `fields` is one field or an array.
    subroutine halo_scatter_init(fields, shape, op, hints, request, status)
        type(offp_field), intent(in), contiguous, target :: fields(..)
        integer, intent(in) :: shape
        HANDLE(MPI_Op), intent(in) :: op
        HANDLE(MPI_Info), intent(in) :: hints
        type(offp_request), intent(out) :: request
        integer, intent(out), optional :: status
        call finish("offp_halo_scatter_init", &
            halo_init(fields, shape, FINT(hints), request, FINT(op)), status)
    end subroutine

    ! Collective. `owned` and `ghosts` hold the peers' lists one after the other.
    subroutine index_gather_init(comm, data, type, peers, owned_counts, owned, ghost_counts, &
            ghosts, hints, request, components, status) bind(C, name="")
        type(offp_comm), intent(in) :: comm
        type(*), intent(inout), target, asynchronous :: data(..)
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: peers(:), owned_counts(:), owned(:)
        integer(c_int), intent(in) :: ghost_counts(:), ghosts(:)
        HANDLE(MPI_Info), intent(in) :: hints
        type(offp_request), intent(out) :: request
        integer(c_int), intent(in), optional :: components
        integer(c_int), intent(out), optional :: status
        call finish("offp_index_gather_init", &
            index_init(comm, array_of(data), FINT(type), peers, owned_counts, owned, &
                ghost_counts, ghosts, FINT(hints), request, components), status)
    end subroutine

    ! Collective.
    subroutine index_scatter_init(comm, data, type, peers, owned_counts, owned, ghost_counts, &
            ghosts, op, hints, request, components, status) bind(C, name="")
        type(offp_comm), intent(in) :: comm
        type(*), intent(inout), target, asynchronous :: data(..)
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: peers(:), owned_counts(:), owned(:)
        integer(c_int), intent(in) :: ghost_counts(:), ghosts(:)
        HANDLE(MPI_Op), intent(in) :: op
        HANDLE(MPI_Info), intent(in) :: hints
        type(offp_request), intent(out) :: request
        integer(c_int), intent(in), optional :: components
        integer(c_int), intent(out), optional :: status
        call finish("offp_index_scatter_init", &
            index_init(comm, array_of(data), FINT(type), peers, owned_counts, owned, &
                ghost_counts, ghosts, FINT(hints), request, components, FINT(op)), status)
    end subroutine

    ! Collective.
    subroutine ckpt_open(comm, name, hints, ckpt, status)
        type(offp_comm), intent(in) :: comm
        character(*), intent(in) :: name
        HANDLE(MPI_Info), intent(in) :: hints
        type(offp_ckpt), intent(out) :: ckpt
        integer, intent(out), optional :: status
        call finish("offp_ckpt_open", &
            c_ckpt_open(c_handle(comm), to_c(name), FINT(hints), ckpt), status)
    end subroutine
