! What the halo calls of with_handles.inc share. With an op they scatter, and without they gather.
module offpath_halos
    use offpath_c
    use offpath_status
    implicit none
    private
    public :: halo_init, index_init

contains

    integer(c_int) function halo_init(fields, shape, hints, request, op) result(code)
        type(offp_field), intent(in), target :: fields(..) ! contiguous
        integer, intent(in) :: shape, hints
        type(offp_request), intent(out) :: request
        integer, intent(in), optional :: op
        type(offp_field), pointer :: list(:)
        type(c_ptr) :: handles(size(fields))
        if (size(fields) > 0) then
            call c_f_pointer(c_loc(fields), list, [size(fields)])
            handles = c_handle(list)
        end if
        code = c_halo_init(size(handles), handles, shape, op, hints, request)
    end function

    integer(c_int) function index_init(comm, data, type, ranks, owned_counts, owned, ghost_counts, &
            ghosts, hints, request, components, op) result(code)
        type(offp_comm), intent(in) :: comm
        type(c_array), intent(in) :: data
        integer, intent(in) :: type, hints
        integer, intent(in) :: ranks(:), owned_counts(:), owned(:), ghost_counts(:), ghosts(:)
        type(offp_request), intent(out) :: request
        integer, intent(in), optional :: components, op
        integer(c_int64_t), allocatable, target :: owned_in_c(:), ghosts_in_c(:)
        type(c_index_peer) :: peers(size(ranks))
        integer(c_int) :: verdict
        verdict = check_counts("owned", size(ranks), owned_counts, size(owned))
        if (verdict == OFFP_OK) &
            verdict = check_counts("ghosts", size(ranks), ghost_counts, size(ghosts))
        if (verdict == OFFP_OK) then
            allocate (owned_in_c, source=owned - 1_c_int64_t)
            allocate (ghosts_in_c, source=ghosts - 1_c_int64_t)
            peers%rank = ranks
            peers%owned_count = owned_counts
            peers%ghost_count = ghost_counts
            peers%owned = starts_of(owned_in_c, owned_counts)
            peers%ghosts = starts_of(ghosts_in_c, ghost_counts)
        end if
        code = c_index_init(verdict, comm, data, type, components, size(peers), peers, op, hints, &
            request)
    end function

    integer(c_int) function check_counts(name, peers, counts, entries) result(code)
        character(*), intent(in) :: name
        integer, intent(in) :: peers, counts(:), entries
        code = OFFP_OK
        if (size(counts) /= peers .or. any(counts < 0) .or. sum(counts + 0_c_int64_t) /= entries) &
            code = refuse("each peer needs a count for " // name // ", and these must add up to " &
                // "its size")
    end function

    function starts_of(lists, counts) result(starts)
        integer(c_int64_t), intent(in), target :: lists(:)
        integer, intent(in) :: counts(:)
        type(c_ptr) :: starts(size(counts))
        integer :: p, next
        starts = c_null_ptr
        next = 1
        do p = 1, size(counts)
            if (counts(p) > 0) starts(p) = c_loc(lists(next))
            next = next + counts(p)
        end do
    end function
end module
