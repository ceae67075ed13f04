/* Latency and bandwidth from rank 0 to the last rank, in each of the four directions. Run it with
 * `offpath run -n 1 --offload ARCH` for host and device, and with -n 2 for the same sides. Only two
 * processes are ever at work; the others sleep. */
#include <mpi.h>
#include <offpath/offload.h>
#include <stdio.h>
#include <stdlib.h>

#pragma omp declare target
enum { LARGE = 4 << 20, SMALL_TIMES = 2000, LARGE_TIMES = 20, ROUNDS = 7 };

typedef struct {
    MPI_Comm comm;
    MPI_Win win;
    int peer;
    bool is_origin;
} line;

typedef struct {
    double message[2], put[2]; /* seconds, for 8 bytes and for LARGE */
} figures;

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A message is answered by an empty one. The target of a put waits inside MPI. */
static double time_round(line it, char *data, int bytes, bool puts)
{
    int times = bytes < LARGE ? SMALL_TIMES : LARGE_TIMES;
    double began = MPI_Wtime();
    for (int i = 0; i < times && it.is_origin && puts; i++) {
        MPI_Put(data, bytes, MPI_BYTE, it.peer, 0, bytes, MPI_BYTE, it.win);
        MPI_Win_flush(it.peer, it.win);
    }
    for (int i = 0; i < (puts ? 1 : times); i++) {
        if (it.is_origin)
            MPI_Send(data, puts ? 0 : bytes, MPI_BYTE, it.peer, 0, it.comm);
        MPI_Recv(data, bytes, MPI_BYTE, it.peer, 0, it.comm, MPI_STATUS_IGNORE);
        if (!it.is_origin)
            MPI_Send(data, 0, MPI_BYTE, it.peer, 0, it.comm);
    }
    return (MPI_Wtime() - began) / times / (puts || bytes == LARGE ? 1 : 2);
}

static figures measure(line it, char *data)
{
    figures found;
    if (it.is_origin)
        MPI_Win_lock(MPI_LOCK_SHARED, it.peer, 0, it.win);
    for (int kind = 0; kind < 4; kind++) {
        double seconds[ROUNDS];
        for (int round = 0; round < ROUNDS; round++)
            seconds[round] = time_round(it, data, kind % 2 ? LARGE : 8, kind >= 2);
        qsort(seconds, ROUNDS, sizeof *seconds, compare);
        (kind >= 2 ? found.put : found.message)[kind % 2] = seconds[ROUNDS / 2];
    }
    if (it.is_origin)
        MPI_Win_unlock(it.peer, it.win);
    return found;
}
#pragma omp end declare target

static void run_direction(line it, char *data, bool from_device, bool crosses)
{
    figures found, own;
    it.is_origin = it.peer != 0 || crosses;
    line other = it;
    other.is_origin = from_device;
    if (crosses) {
        it.is_origin = !from_device;
#pragma omp target nowait firstprivate(other) map(found)
        found = measure(other, data);
        own = measure(it, data);
#pragma omp taskwait
        found = from_device ? found : own;
    } else {
#pragma omp target if (from_device) firstprivate(it) map(found)
        found = measure(it, data);
    }
    if (it.peer != 0 || crosses)
        printf("%-6s to %-6s %10.2f %10.2f %10.2f %10.2f\n", from_device ? "device" : "host",
               from_device != crosses ? "device" : "host", found.message[0] * 1e6,
               LARGE / found.message[1] * 1e-9, found.put[0] * 1e6, LARGE / found.put[1] * 1e-9);
}

int main(int argc, char **argv)
{
    static char data[LARGE];
    int rank, size;
    MPI_Info info;
    line it;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > 2 || !offp_regions_have_mpi()) {
        fputs("run this with offpath run --offload, on 1 or 2 ranks\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    MPI_Info_create(&info);
    MPI_Info_set(info, OFFP_HETEROGENEOUS, size == 1 ? "true" : "false");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &it.comm);
    MPI_Win_create(data, LARGE, 1, info, MPI_COMM_WORLD, &it.win);
    it.peer = size - 1 - rank;
    if (rank == 0)
        printf("%27s %10s %10s %10s\n", "message, us", "GB/s", "put, us", "GB/s");
    for (int from_device = 0; from_device < 2; from_device++)
        run_direction(it, data, from_device, size == 1);
    MPI_Win_free(&it.win);
    return MPI_Finalize();
}
