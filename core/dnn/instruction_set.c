/* Keeps oneDNN to instruction sets whose int8 kernels have been tested against a plain loop. On AMX
 * its convolutions give wrong sums for dilation and uneven pads, and write past their buffers for
 * padding with a zero point. */
#include "core/dnn/primitive.h"

#ifdef __x86_64__

/* By the names that ONEDNN_MAX_CPU_ISA takes. */
static const struct {
    const char *name;
    dnnl_cpu_isa_t value;
} tested[] = {
    {"SSE41", dnnl_cpu_isa_sse41},
    {"AVX", dnnl_cpu_isa_avx},
    {"AVX2", dnnl_cpu_isa_avx2},
    {"AVX2_VNNI", dnnl_cpu_isa_avx2_vnni},
    {"AVX512_CORE", dnnl_cpu_isa_avx512_core},
    {"AVX512_CORE_VNNI", dnnl_cpu_isa_avx512_core_vnni},
};

/* oneDNN takes a cap only before its first use, hence a constructor. That cap replaces the user's,
 * so a lower one of theirs is passed on. */
__attribute__((constructor)) static void cap_instruction_set(void)
{
    /* The AVX-512 cap would deny VNNI to a CPU that has it for AVX2 only. */
    __builtin_cpu_init();
    dnnl_cpu_isa_t cap =
        __builtin_cpu_supports("avx512bw") ? dnnl_cpu_isa_avx512_core_vnni : dnnl_cpu_isa_avx2_vnni;
    const char *asked = g_getenv("ONEDNN_MAX_CPU_ISA");
    if (!asked || !*asked)
        asked = g_getenv("DNNL_MAX_CPU_ISA");
    for (size_t i = 0; asked && i < G_N_ELEMENTS(tested); i++)
        if (g_ascii_strcasecmp(asked, tested[i].name) == 0)
            cap = tested[i].value;
    dnnl_set_max_cpu_isa(cap);
}

bool qs_dnn_check_instruction_set(GError **error)
{
    dnnl_cpu_isa_t used = dnnl_get_effective_cpu_isa();
    for (size_t i = 0; i < G_N_ELEMENTS(tested); i++)
        if (used == tested[i].value)
            return true;
    return qs_fail(error, QS_ERROR_UNSUPPORTED,
                   "this oneDNN cannot be kept to the kernels that give right sums, from SSE4.1 to "
                   "AVX-512 VNNI; use one that was built with ONEDNN_ENABLE_MAX_CPU_ISA");
}

#else

bool qs_dnn_check_instruction_set(GError **error G_GNUC_UNUSED)
{
    return true;
}

#endif
