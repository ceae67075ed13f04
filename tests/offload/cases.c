/* Small programs, of which the first argument picks one; most of them go wrong. */
#include "check.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void where(void)
{
    int is_host = -1, cores = 0;
#pragma omp target map(from : is_host, cores)
    {
        cpu_set_t set;
        sched_getaffinity(0, sizeof set, &set);
        is_host = omp_is_initial_device();
        cores = CPU_COUNT(&set);
    }
    printf("%s of %d, %d cores\n", is_host ? "host" : "device", omp_get_num_devices(), cores);
}

static void print(void)
{
    printf("before, ");
#pragma omp target
    printf("inside, ");
    puts("behind");
#pragma omp target
    for (int i = 0; i < 50000; i++)
        printf("%d\n", i);
}

static void round_trips(void)
{
    double in[100] = {1}, out[100], both = 2, own[3] = {3};
    for (int i = 0; i < 10; i++) {
#pragma omp target map(to : in) map(from : out) map(both) firstprivate(own)
        out[0] = both += in[0] + own[0];
    }
    CHECK(out[0] == 42);
}

static void crash(void)
{
#pragma omp target
    {
        printf("last words\n");
        __builtin_trap();
    }
}

static void leave(void)
{
#pragma omp target
    printf("unfinished line"), exit(7);
}

static void tell_process(void)
{
    int process = 0;
#pragma omp target map(from : process)
    process = getpid();
    printf("%d\n", process);
    fflush(stdout);
}

static void idle(void)
{
    tell_process();
    pause();
}

static void busy(void)
{
    tell_process();
#pragma omp target
    pause();
}

static void absent(void)
{
    int nowhere[4] = {0};
#pragma omp target update to(present : nowhere)
    CHECK(nowhere[0]);
}

static void overlap(void)
{
    int cells[8] = {0};
#pragma omp target data map(cells [0:4])
#pragma omp target map(cells [2:4])
    cells[2]++;
}

static void oversize(void)
{
    char *bytes = malloc(1);
    long count = 1L << 46;
#pragma omp target enter data map(alloc : bytes [0:count])
    CHECK(!bytes && !count);
}

static void negative(void)
{
    int cells[4] = {0}, count = -2;
#pragma omp target enter data map(to : cells [0:count])
    CHECK(cells[0] && count);
}

static void lost_step(void)
{
    int cells[8] = {0};
#pragma omp target data map(cells)
    for (int i = 0; i < 3; i++) {
#pragma omp target update to(cells [1:4:2])
    }
}

static void lost_subscript(void)
{
    int box[4][6][8] = {0}, plane = 1;
#pragma omp target update to(box[plane ? 1 : 2] [2:3] [1:4])
    CHECK(box[plane][0][0]);
}

static void lost_start(void)
{
    int box[6][8] = {0};
#pragma omp target update to(box [1:2:2] [1:4])
    CHECK(box[0][0]);
}

static void free_twice(void)
{
    void *block = omp_target_alloc(8, DEVICE);
    omp_target_free(block, DEVICE);
    omp_target_free(block, DEVICE);
}

static void open_pipe(void)
{
    FILE *pipe = popen("cat", "w");
    where();
    CHECK(pipe && pclose(pipe) == 0);
}

static void exit_in_handler(void)
{
    enum { BYTES = 32 << 20 };
    char *data = calloc(BYTES, 1);
#pragma omp target enter data map(alloc : data [0:BYTES])
    signal(SIGALRM, exit); /* NOLINT(bugprone-signal-handler) */
    ualarm(50000, 0);
    while (data) {
#pragma omp target update to(data [0:BYTES])
    }
}

static void children(void)
{
    where();
    fflush(stdout);
    for (int offloads = 0, status; offloads < 2; offloads++) {
        if (fork() == 0) {
            if (offloads)
                where();
            exit(0);
        }
        CHECK(wait(&status) > 0 && WEXITSTATUS(status) == offloads);
    }
    where();
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(where),     CASE(print),          CASE(round_trips),
                 CASE(crash),     CASE(leave),          CASE(idle),
                 CASE(busy),      CASE(absent),         CASE(overlap),
                 CASE(oversize),  CASE(negative),       CASE(free_twice),
                 CASE(children),  CASE(open_pipe),      CASE(exit_in_handler),
                 CASE(lost_step), CASE(lost_subscript), CASE(lost_start)};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc == 2 && strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
