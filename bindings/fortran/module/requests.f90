! Communicators, queues, and what any request can do. `requests` is one request or an array.
module offpath_requests
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: offp_callback, offp_comm_free, offp_queue_create, offp_queue_stream, offp_queue_wait
    public :: offp_queue_free, offp_enqueue_call, offp_match, offp_match_start, offp_match_test
    public :: offp_match_wait, offp_request_matched, offp_enqueue_start, offp_enqueue_wait
    public :: offp_request_free, offp_barrier_init

    type, public :: offp_match_info
        integer :: peer = 0, tag = 0
        integer(c_int64_t) :: count = 0, bytes = 0
        character(16) :: transport = ""
    end type

    abstract interface
        subroutine offp_callback(argument) bind(C)
            import
            type(c_ptr), value :: argument
        end subroutine
    end interface

contains

    ! Collective.
    subroutine offp_comm_free(comm, status)
        type(offp_comm), intent(inout) :: comm
        integer, intent(out), optional :: status
        integer(c_int) :: code
        code = c_comm_free(c_handle(comm))
        if (code == OFFP_OK) comm = offp_comm()
        call finish("offp_comm_free", code, status)
    end subroutine

    ! Local.
    subroutine offp_queue_create(device, queue, stream, status)
        character(*), intent(in) :: device
        type(offp_queue), intent(out) :: queue
        type(c_ptr), intent(in), optional :: stream
        integer, intent(out), optional :: status
        type(c_ptr) :: given
        given = c_null_ptr
        if (present(stream)) given = stream
        call finish("offp_queue_create", c_queue_create(to_c(device), given, queue), status)
    end subroutine

    ! Local.
    subroutine offp_queue_stream(queue, stream, status)
        type(offp_queue), intent(in) :: queue
        type(c_ptr), intent(out) :: stream
        integer, intent(out), optional :: status
        call finish("offp_queue_stream", c_queue_stream(c_handle(queue), stream), status)
    end subroutine

    ! Local; blocks until the queue's work is done.
    subroutine offp_queue_wait(queue, status)
        type(offp_queue), intent(in) :: queue
        integer, intent(out), optional :: status
        call finish("offp_queue_wait", c_queue_wait(c_handle(queue)), status)
    end subroutine

    ! Local.
    subroutine offp_queue_free(queue, status)
        type(offp_queue), intent(inout) :: queue
        integer, intent(out), optional :: status
        integer(c_int) :: code
        code = c_queue_free(c_handle(queue))
        if (code == OFFP_OK) queue = offp_queue()
        call finish("offp_queue_free", code, status)
    end subroutine

    ! Local.
    subroutine offp_enqueue_call(queue, callback, argument, status)
        type(offp_queue), intent(in) :: queue
        procedure(offp_callback) :: callback
        type(c_ptr), intent(in) :: argument
        integer, intent(out), optional :: status
        call finish("offp_enqueue_call", &
            c_enqueue_call(c_handle(queue), c_funloc(callback), argument), status)
    end subroutine

    ! Not collective, but blocks until the peers have matched.
    subroutine offp_match(requests, status)
        type(offp_request), intent(in), contiguous, target :: requests(..)
        integer, intent(out), optional :: status
        call finish("offp_match", c_match(size(requests), list_of(requests)), status)
    end subroutine

    ! Local.
    subroutine offp_match_start(requests, status)
        type(offp_request), intent(in), contiguous, target :: requests(..)
        integer, intent(out), optional :: status
        call finish("offp_match_start", c_match_start(size(requests), list_of(requests)), status)
    end subroutine

    ! Local.
    subroutine offp_match_test(requests, matched, status)
        type(offp_request), intent(in), contiguous, target :: requests(..)
        logical, intent(out) :: matched
        integer, intent(out), optional :: status
        logical(c_bool) :: answer
        integer(c_int) :: code
        code = c_match_test(size(requests), list_of(requests), answer)
        matched = .false.
        if (code == OFFP_OK) matched = answer
        call finish("offp_match_test", code, status)
    end subroutine

    ! Not collective, but blocks until the peers have matched.
    subroutine offp_match_wait(requests, status)
        type(offp_request), intent(in), contiguous, target :: requests(..)
        integer, intent(out), optional :: status
        call finish("offp_match_wait", c_match_wait(size(requests), list_of(requests)), status)
    end subroutine

    ! Local.
    subroutine offp_request_matched(request, info, status)
        type(offp_request), intent(in) :: request
        type(offp_match_info), intent(out) :: info
        integer, intent(out), optional :: status
        type(c_match_info) :: found
        character(:), allocatable :: transport
        integer(c_int) :: code
        found%size = c_sizeof(found)
        code = c_request_matched(c_handle(request), found)
        if (code == OFFP_OK) then
            call from_c(found%transport, transport)
            info = offp_match_info(found%peer, found%tag, found%count, found%bytes, transport)
        end if
        call finish("offp_request_matched", code, status)
    end subroutine

    ! Local.
    subroutine offp_enqueue_start(queue, requests, status)
        type(offp_queue), intent(in) :: queue
        type(offp_request), intent(in), contiguous, target :: requests(..)
        integer, intent(out), optional :: status
        call finish("offp_enqueue_start", &
            c_enqueue_start(c_handle(queue), size(requests), list_of(requests)), status)
    end subroutine

    ! Local.
    subroutine offp_enqueue_wait(queue, requests, status)
        type(offp_queue), intent(in) :: queue
        type(offp_request), intent(in), contiguous, target :: requests(..)
        integer, intent(out), optional :: status
        call finish("offp_enqueue_wait", &
            c_enqueue_wait(c_handle(queue), size(requests), list_of(requests)), status)
    end subroutine

    ! Local.
    subroutine offp_request_free(request, status)
        type(offp_request), intent(inout) :: request
        integer, intent(out), optional :: status
        integer(c_int) :: code
        code = c_request_free(c_handle(request))
        if (code == OFFP_OK) request = offp_request()
        call finish("offp_request_free", code, status)
    end subroutine

    ! Collective.
    subroutine offp_barrier_init(comm, request, status)
        type(offp_comm), intent(in) :: comm
        type(offp_request), intent(out) :: request
        integer, intent(out), optional :: status
        call finish("offp_barrier_init", c_barrier_init(c_handle(comm), request), status)
    end subroutine

    ! A request is its pointer alone, so an array of them is one for C too.
    type(c_ptr) function list_of(requests)
        type(offp_request), intent(in), target :: requests(..)
        list_of = c_null_ptr
        if (size(requests) > 0) list_of = c_loc(requests)
    end function
end module
