/* Put in front of a program's kernels, so that one text is OpenCL C and CUDA. */
#if defined(__OPENCL_VERSION__)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL kernel void
#define HELPER static
#define GLOBAL global
#define THREAD_X() ((long)get_global_id(0))
#define THREADS_X() ((long)get_global_size(0))
#define THREAD_Y() ((long)get_global_id(1))
#define THREADS_Y() ((long)get_global_size(1))
#else
#define KERNEL extern "C" __attribute__((global)) void
#define HELPER static __attribute__((device, always_inline))
#define GLOBAL
#define restrict __restrict__
#define THREAD_X() \
    ((long)__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x())
#define THREADS_X() ((long)__nvvm_read_ptx_sreg_nctaid_x() * __nvvm_read_ptx_sreg_ntid_x())
#define THREAD_Y() ((long)__nvvm_read_ptx_sreg_ctaid_y())
#define THREADS_Y() ((long)__nvvm_read_ptx_sreg_nctaid_y())
#endif
