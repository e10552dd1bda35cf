#include "app/values.h"

#include <math.h>

static bool refuse(const QsArguments *arguments, QsOptionId option, const char *allowed,
                   GError **error)
{
    return qs_fail(error, QS_ERROR_INVALID, "--%s is '%s', but must be %s",
                   qs_option_at(option)->name, qs_arguments_text(arguments, option), allowed);
}

/* NaN unless the text starts with a number. *unit is what follows it. */
static double split_number(const char *text, const char **unit)
{
    char *end;
    double number = g_ascii_strtod(text, &end);
    *unit = end + strspn(end, " ");
    return end == text ? NAN : number;
}

bool qs_read_count(const QsArguments *arguments, QsOptionId option, int most, int *count,
                   GError **error)
{
    const char *text = qs_arguments_text(arguments, option);
    gint64 number = *count;
    if (text && !g_ascii_string_to_signed(text, 10, 1, most, &number, NULL)) {
        g_autofree char *allowed = g_strdup_printf("a whole number from 1 to %d", most);
        return refuse(arguments, option, allowed, error);
    }
    *count = (int)number;
    return true;
}

bool qs_read_number(const QsArguments *arguments, QsOptionId option, double least, double most,
                    double *number, GError **error)
{
    const char *text = qs_arguments_text(arguments, option), *unit;
    if (!text)
        return true;
    *number = split_number(text, &unit);
    if (*number >= least && *number <= most && *unit == '\0')
        return true;
    g_autofree char *allowed = g_strdup_printf("a number from %g to %g", least, most);
    return refuse(arguments, option, allowed, error);
}

static bool read_share(const QsArguments *arguments, QsOptionId option, double *share,
                       GError **error)
{
    const char *text = qs_arguments_text(arguments, option), *unit;
    if (!text)
        return true;
    *share = split_number(text, &unit);
    if (*unit == '%') {
        *share /= 100;
        unit++;
    }
    return (*share >= 0 && *share <= 1 && *unit == '\0') ||
           refuse(arguments, option, "a share from 0 to 1, or a percentage such as 99%", error);
}

bool qs_read_size(const QsArguments *arguments, QsOptionId option, int kilo, int64_t *bytes,
                  GError **error)
{
    static const char prefixes[] = "KMGT";
    const char *text = qs_arguments_text(arguments, option), *unit;
    if (!text)
        return true;
    double size = split_number(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, g_ascii_toupper(*unit)) : NULL;
    if (prefix) {
        bool is_binary = g_ascii_tolower(unit[1]) == 'i';
        size *= pow(is_binary ? 1024 : kilo, (double)(prefix - prefixes + 1));
        unit += 1 + is_binary;
    }
    unit += g_ascii_toupper(*unit) == 'B';
    if (!(size >= 0 && size <= 0x1p60) || *unit != '\0')
        return refuse(arguments, option, "a size such as 512M or 2G", error);
    *bytes = llround(size);
    return true;
}

QsAnalysis qs_read_analysis(const QsArguments *arguments)
{
    return QS_ANALYSIS_ERRORS + qs_arguments_choice(arguments, QS_OPTION_ANALYSIS, 1);
}

bool qs_read_goals(const QsArguments *arguments, QsGoals *goals, GError **error)
{
    *goals = qs_goals_none();
    int64_t bytes = -1;
    /* In powers of 1000, as the sizes that qscope shows are. */
    if (!qs_read_size(arguments, QS_OPTION_MAX_SIZE, 1000, &bytes, error))
        return false;
    goals->max_bytes = bytes < 0 ? NAN : (double)bytes;
    return qs_read_number(arguments, QS_OPTION_MIN_SQNR, -QS_SQNR_CAP_DB, 1000, &goals->min_sqnr_db,
                          error) &&
           read_share(arguments, QS_OPTION_MIN_AGREEMENT, &goals->min_agreement, error) &&
           qs_read_number(arguments, QS_OPTION_MAX_ACCURACY_DROP, -100, 100,
                          &goals->max_accuracy_drop, error) &&
           read_share(arguments, QS_OPTION_MIN_INT8_SHARE, &goals->min_int8_share, error) &&
           qs_read_number(arguments, QS_OPTION_MIN_SPEEDUP, 0, 1000, &goals->min_speedup, error);
}
