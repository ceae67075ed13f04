/* Fortran's MPI handles and arrays, as C needs them. */
#include "shim.h"

#include <inttypes.h>

bool offp_f_mpi_is_running(void)
{
    int initialized, finalized;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    return initialized && !finalized;
}

MPI_Datatype offp_f_type(MPI_Fint type)
{
    /* Open MPI converts an integer that is no handle to 0. */
    MPI_Datatype converted = offp_f_mpi_is_running() ? MPI_Type_f2c(type) : MPI_DATATYPE_NULL;
    return converted ? converted : MPI_DATATYPE_NULL;
}

MPI_Op offp_f_op(MPI_Fint op)
{
    MPI_Op converted = offp_f_mpi_is_running() ? MPI_Op_f2c(op) : MPI_OP_NULL;
    return converted ? converted : MPI_OP_NULL;
}

MPI_Info offp_f_info(MPI_Fint info)
{
    return offp_f_mpi_is_running() ? MPI_Info_f2c(info) : MPI_INFO_NULL;
}

int64_t offp_f_extent_of(MPI_Datatype type)
{
    MPI_Count low, extent = 0;
    if (type != MPI_DATATYPE_NULL)
        MPI_Type_get_extent_x(type, &low, &extent);
    return extent;
}

offp_f_number offp_f_number_of_type(MPI_Datatype type)
{
    const struct {
        MPI_Datatype type;
        offp_f_number number;
    } named[] = {
        {MPI_INTEGER, OFFP_F_INTEGER},  {MPI_INT, OFFP_F_INTEGER},
        {MPI_INT32_T, OFFP_F_INTEGER},  {MPI_INT64_T, OFFP_F_INTEGER},
        {MPI_REAL, OFFP_F_REAL},        {MPI_DOUBLE_PRECISION, OFFP_F_REAL},
        {MPI_FLOAT, OFFP_F_REAL},       {MPI_DOUBLE, OFFP_F_REAL},
        {MPI_COMPLEX, OFFP_F_COMPLEX},  {MPI_DOUBLE_COMPLEX, OFFP_F_COMPLEX},
#ifdef MPI_INTEGER8
        {MPI_INTEGER4, OFFP_F_INTEGER}, {MPI_INTEGER8, OFFP_F_INTEGER},
#endif
#ifdef MPI_REAL8
        {MPI_REAL4, OFFP_F_REAL},       {MPI_REAL8, OFFP_F_REAL},
#endif
#ifdef MPI_COMPLEX16
        {MPI_COMPLEX8, OFFP_F_COMPLEX}, {MPI_COMPLEX16, OFFP_F_COMPLEX},
#endif
    };
    for (size_t i = 0; i < sizeof named / sizeof *named; i++)
        if (named[i].type == type)
            return named[i].number;
    return OFFP_F_OTHER;
}

offp_f_number offp_f_number_of_array(const CFI_cdesc_t *array)
{
    if (array->type == CFI_type_int32_t || array->type == CFI_type_int64_t)
        return OFFP_F_INTEGER;
    if (array->type == CFI_type_float || array->type == CFI_type_double)
        return OFFP_F_REAL;
    if (array->type == CFI_type_float_Complex || array->type == CFI_type_double_Complex)
        return OFFP_F_COMPLEX;
    return OFFP_F_OTHER;
}

void offp_f_describe(const CFI_cdesc_t *given, offp_f_array *array)
{
    *array = (offp_f_array){given->base_addr, given->base_addr ? (int64_t)given->elem_len : 0,
                            OFFP_F_CONTIGUOUS, given->type == CFI_type_struct};
    for (int i = 0; i < given->rank && array->bytes > 0; i++) {
        const CFI_dim_t *dim = &given->dim[i];
        if (dim->extent > 1 && dim->sm != array->bytes)
            array->form = OFFP_F_STRIDED;
        if (dim->extent == -1 && i == given->rank - 1)
            array->bytes = -1;
        else
            array->bytes *= dim->extent > 0 ? dim->extent : 0;
    }
    if (array->bytes == 0)
        array->form = OFFP_F_CONTIGUOUS;
}

int offp_f_check_whole(const offp_f_array *array)
{
    if (array->form != OFFP_F_CONTIGUOUS)
        return offp_f_refuse("the array is not contiguous");
    if (array->bytes < 0)
        return offp_f_refuse("the array has an assumed size; pass a section with bounds");
    return OFFP_OK;
}

int offp_f_check_buffer(const offp_f_buffer *buffer, int blocks, const char *role)
{
    const offp_f_array *array = &buffer->array;
    if (array->form == OFFP_F_STRIDED)
        return offp_f_refuse("the %s buffer is not contiguous; pass the whole array, and a "
                             "datatype that picks the elements",
                             role);
    MPI_Datatype type = offp_f_type(buffer->type);
    if (array->form != OFFP_F_CONTIGUOUS || array->bytes < 0 || buffer->count <= 0 ||
        type == MPI_DATATYPE_NULL)
        return OFFP_OK;

    MPI_Count low, span;
    MPI_Type_get_true_extent_x(type, &low, &span);
    /* In doubles, which no count makes overflow. */
    double to_last = ((double)buffer->count * blocks - 1) * (double)offp_f_extent_of(type);
    double begin = (double)low + (to_last < 0 ? to_last : 0);
    double end = (double)(low + span) + (to_last > 0 ? to_last : 0);
    if (span > 0 && (begin < 0 || end > (double)array->bytes))
        return offp_f_refuse("a count of %" PRId64 " overruns the %s buffer: it needs the bytes "
                             "from %.0f to %.0f, and the array has %" PRId64
                             "; in place of a first element, pass a section",
                             buffer->count, role, begin, end, array->bytes);
    return OFFP_OK;
}

void *offp_f_address_of(const offp_f_buffer *buffer)
{
    if (buffer->array.form == OFFP_F_IN_PLACE)
        return MPI_IN_PLACE;
    return buffer->array.form == OFFP_F_BOTTOM ? MPI_BOTTOM : buffer->array.address;
}
