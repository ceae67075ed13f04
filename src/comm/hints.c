#include "comm/hints.h"

#include "base/error.h"
#include "base/parse.h"
#include "comm/runtime.h"

#include <stdlib.h>

static offp_status read_hint(MPI_Info hints, int index, bool warns, char *texts[])
{
    char key[MPI_MAX_INFO_KEY + 1];
    OFFP_TRY(OFFP_MPI(MPI_Info_get_nthkey, hints, index, key));
    const offp_setting *setting = offp_setting_for_hint(key, warns);
    if (!setting)
        return OFFP_OK;
    char **text = &texts[setting - offp_setting_table];
    if (*text)
        return OFFP_FAIL(OFFP_ERR_ARG, "two hints stand for %s", setting->name);
    *text = calloc(MPI_MAX_INFO_VAL + 1, 1);
    if (!*text)
        return OFFP_FAIL_NOMEM();
    int given;
    return OFFP_MPI(MPI_Info_get, hints, key, MPI_MAX_INFO_VAL, *text, &given);
}

offp_status offp_hinted_settings_load(MPI_Info hints, bool warns, offp_hinted_settings *loaded)
{
    *loaded = (offp_hinted_settings){.texts = calloc(offp_setting_count, sizeof(char *))};
    if (!loaded->texts)
        return OFFP_FAIL_NOMEM();
    int count = 0;
    if (hints != MPI_INFO_NULL && hints != (MPI_Info)0)
        OFFP_TRY(OFFP_MPI(MPI_Info_get_nkeys, hints, &count));
    for (int i = 0; i < count; i++)
        OFFP_TRY(read_hint(hints, i, warns, loaded->texts));
    return offp_settings_load_with(loaded->texts, &loaded->settings);
}

void offp_hinted_settings_free(offp_hinted_settings *loaded)
{
    for (size_t i = 0; loaded->texts && i < offp_setting_count; i++)
        free(loaded->texts[i]);
    free(loaded->texts);
    loaded->texts = NULL;
}

bool offp_hint_get(MPI_Info hints, const char *key, char value[MPI_MAX_INFO_VAL + 1])
{
    int is_given = 0;
    if (hints != MPI_INFO_NULL && hints != (MPI_Info)0)
        MPI_Info_get(hints, key, MPI_MAX_INFO_VAL, value, &is_given);
    return is_given;
}
