! Messages and collectives, for one form of MPI's handles and one count_kind.
! Even a send buffer is intent(inout), so that the compiler refuses an expression: its temporary
! would be gone before the request starts.
    use offpath_arrays
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_send_init, offp_rsend_init, offp_recv_init, offp_bcast_init, offp_reduce_init
    public :: offp_allreduce_init, offp_gather_init, offp_scatter_init, offp_allgather_init
    public :: offp_alltoall_init

    interface offp_send_init
        module procedure send_init
    end interface
    interface offp_rsend_init
        module procedure rsend_init
    end interface
    interface offp_recv_init
        module procedure recv_init
    end interface
    interface offp_bcast_init
        module procedure bcast_init
    end interface
    interface offp_reduce_init
        module procedure reduce_init
    end interface
    interface offp_allreduce_init
        module procedure allreduce_init
    end interface
    interface offp_gather_init
        module procedure gather_init
    end interface
    interface offp_scatter_init
        module procedure scatter_init
    end interface
    interface offp_allgather_init
        module procedure allgather_init
    end interface
    interface offp_alltoall_init
        module procedure alltoall_init
    end interface

contains

    ! Local.
    subroutine send_init(buffer, count, type, peer, tag, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: buffer(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: peer, tag
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: data
        data = buffer_of(buffer, int(count, c_int64_t), FINT(type))
        call finish("offp_send_init", c_send_init(data, peer, tag, comm, request), status)
    end subroutine

    ! Local.
    subroutine rsend_init(buffer, count, type, peer, tag, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: buffer(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: peer, tag
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: data
        data = buffer_of(buffer, int(count, c_int64_t), FINT(type))
        call finish("offp_rsend_init", c_rsend_init(data, peer, tag, comm, request), status)
    end subroutine

    ! Local.
    subroutine recv_init(buffer, count, type, peer, tag, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: buffer(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: peer, tag
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: data
        data = buffer_of(buffer, int(count, c_int64_t), FINT(type))
        call finish("offp_recv_init", c_recv_init(data, peer, tag, comm, request), status)
    end subroutine

    ! Collective.
    subroutine bcast_init(buffer, count, type, root, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: buffer(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        integer(c_int), intent(in) :: root
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: data
        data = buffer_of(buffer, int(count, c_int64_t), FINT(type))
        call finish("offp_bcast_init", c_bcast_init(data, root, comm, request), status)
    end subroutine

    ! Collective.
    subroutine reduce_init(send, receive, count, type, op, root, comm, request, status) &
            bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        HANDLE(MPI_Op), intent(in) :: op
        integer(c_int), intent(in) :: root
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(count, c_int64_t), FINT(type))
        to = buffer_of(receive, int(count, c_int64_t), FINT(type))
        call finish("offp_reduce_init", &
            c_reduce_init(from, to, FINT(op), root, comm, request), status)
    end subroutine

    ! Collective.
    subroutine allreduce_init(send, receive, count, type, op, comm, request, status) &
            bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: count
        HANDLE(MPI_Datatype), intent(in) :: type
        HANDLE(MPI_Op), intent(in) :: op
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(count, c_int64_t), FINT(type))
        to = buffer_of(receive, int(count, c_int64_t), FINT(type))
        call finish("offp_allreduce_init", &
            c_allreduce_init(from, to, FINT(op), comm, request), status)
    end subroutine

    ! Collective.
    subroutine gather_init(send, send_count, send_type, receive, receive_count, receive_type, &
            root, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: send_count, receive_count
        HANDLE(MPI_Datatype), intent(in) :: send_type, receive_type
        integer(c_int), intent(in) :: root
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(send_count, c_int64_t), FINT(send_type))
        to = buffer_of(receive, int(receive_count, c_int64_t), FINT(receive_type))
        call finish("offp_gather_init", c_gather_init(from, to, root, comm, request), status)
    end subroutine

    ! Collective.
    subroutine scatter_init(send, send_count, send_type, receive, receive_count, receive_type, &
            root, comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: send_count, receive_count
        HANDLE(MPI_Datatype), intent(in) :: send_type, receive_type
        integer(c_int), intent(in) :: root
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(send_count, c_int64_t), FINT(send_type))
        to = buffer_of(receive, int(receive_count, c_int64_t), FINT(receive_type))
        call finish("offp_scatter_init", c_scatter_init(from, to, root, comm, request), status)
    end subroutine

    ! Collective.
    subroutine allgather_init(send, send_count, send_type, receive, receive_count, receive_type, &
            comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: send_count, receive_count
        HANDLE(MPI_Datatype), intent(in) :: send_type, receive_type
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(send_count, c_int64_t), FINT(send_type))
        to = buffer_of(receive, int(receive_count, c_int64_t), FINT(receive_type))
        call finish("offp_allgather_init", c_allgather_init(from, to, comm, request), status)
    end subroutine

    ! Collective.
    subroutine alltoall_init(send, send_count, send_type, receive, receive_count, receive_type, &
            comm, request, status) bind(C, name="")
        type(*), intent(inout), target, asynchronous :: send(..), receive(..)
        integer(count_kind), intent(in) :: send_count, receive_count
        HANDLE(MPI_Datatype), intent(in) :: send_type, receive_type
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer(c_int), intent(out), optional :: status
        type(c_buffer) :: from, to
        from = buffer_of(send, int(send_count, c_int64_t), FINT(send_type))
        to = buffer_of(receive, int(receive_count, c_int64_t), FINT(receive_type))
        call finish("offp_alltoall_init", c_alltoall_init(from, to, comm, request), status)
    end subroutine
