/* Reads every word that has arrived, and writes every word that is to be sent. */
KERNEL bounce(GLOBAL const char *in, long in_at, GLOBAL char *out, long out_at, long words)
{
    GLOBAL const long *restrict from = (GLOBAL const long *)(in + in_at);
    GLOBAL long *restrict to = (GLOBAL long *)(out + out_at);
#ifdef ON_A_CPU
    for (long i = 0; i < words; i++)
#else
    for (long i = THREAD_X(); i < words; i += THREADS_X())
#endif
        to[i] = from[i] + 1;
}
