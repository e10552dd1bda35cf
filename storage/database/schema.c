#include "storage/database/schema.h"

#include <stdio.h>
#include <string.h>

#define APPLICATION_ID 0x51534350 /* "QSCP" */

/* Figures that can be negative have no declared type, because REAL would lose the sign of zero. */
#define OWNER(name) #name "_id INTEGER NOT NULL REFERENCES " #name "s ON DELETE CASCADE"
#define LIST_TABLE(table, owner, columns)                                                          \
    "CREATE TABLE " table " (" OWNER(owner) ", position INTEGER NOT NULL,\n  " columns             \
                                            ",\n  PRIMARY KEY (" #owner "_id, position));"
#define CHECKED_TABLE(table, owner, columns) LIST_TABLE(table, owner, columns ", checksum INTEGER")
#define TIME "time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now'))"

// clang-format off
static const char format_1[] =
    "CREATE TABLE models (id INTEGER PRIMARY KEY, name TEXT NOT NULL,\n"
    "  sha256 TEXT NOT NULL UNIQUE);"

    "CREATE TABLE calibrations (id INTEGER PRIMARY KEY, " OWNER(model) ",\n  " TIME ",\n"
    "  engine TEXT NOT NULL, samples INTEGER NOT NULL, description TEXT, has_images INTEGER,\n"
    "  range_growth REAL, worst_range_growth REAL, worst_tensor INTEGER, held_out_clipped REAL,\n"
    "  ready INTEGER, macs BLOB, checksum INTEGER);"
    LIST_TABLE("samples", calibration, "name TEXT NOT NULL, digest TEXT NOT NULL")
    CHECKED_TABLE("histograms", calibration,
    "tensor TEXT, seen INTEGER, shape TEXT, count REAL, zeros REAL, min, max,\n"
    "  first_sample INTEGER,\n"
    "  min_sample INTEGER, max_sample INTEGER, non_finite INTEGER, non_finite_sample INTEGER,\n"
    "  channel_axis INTEGER, counts TEXT, dims BLOB, bins BLOB,\n"
    "  sample_min BLOB, sample_max BLOB, channel_min BLOB, channel_max BLOB")
    "CREATE VIEW histogram_bins AS SELECT calibration_id, tensor, key AS bin,\n"
    "  min + (max - min) * key / json_array_length(counts) AS low,\n"
    "  min + (max - min) * (key + 1) / json_array_length(counts) AS high, value AS count\n"
    "  FROM histograms, json_each(counts);"

    "CREATE TABLE fits (id INTEGER PRIMARY KEY, " OWNER(model) ",\n"
    "  key TEXT NOT NULL, layer_position INTEGER NOT NULL, UNIQUE (key, layer_position));"
    CHECKED_TABLE("fit_arrays", fit, "count REAL, column_order BLOB, numbers BLOB")

    "CREATE TABLE configs (id INTEGER PRIMARY KEY, " OWNER(model) ",\n"
    "  digest TEXT NOT NULL, target TEXT, edited_layers INTEGER, json TEXT NOT NULL,\n"
    "  UNIQUE (model_id, digest));"
    LIST_TABLE("config_layers", config,
    "layer TEXT NOT NULL, op TEXT NOT NULL, precision TEXT NOT NULL, settings TEXT NOT NULL")

    "CREATE TABLE results (id INTEGER PRIMARY KEY AUTOINCREMENT, " OWNER(config) ",\n  " TIME ",\n"
    "  key TEXT NOT NULL UNIQUE, analysis INTEGER, samples INTEGER, sample_total INTEGER,\n"
    "  held_out INTEGER, native_kernels INTEGER, sqnr_db, sqnr_db_low, sqnr_db_high,\n"
    "  worst_output INTEGER, worst_part INTEGER, agreement REAL, int8_mac_share REAL,\n"
    "  weight_bytes INTEGER, worst_samples INTEGER, findings INTEGER, notes TEXT,\n"
    "  checksum INTEGER);"
    "CREATE INDEX results_by_config ON results (config_id);"
    CHECKED_TABLE("layer_errors", result,
    "layer TEXT, op TEXT, precision TEXT, own_l2 REAL, total_l2 REAL, impact_l2 REAL,\n"
    "  samples INTEGER, own_noise REAL, own_signal REAL, total_noise REAL, total_signal REAL,\n"
    "  impact_samples INTEGER, impact_noise REAL, impact_signal REAL, has_split INTEGER,\n"
    "  input_rounding REAL, weight_rounding REAL, output_rounding REAL, clipping REAL,\n"
    "  has_stray INTEGER, stray_noise REAL, stray_signal REAL, overflows INTEGER")
    CHECKED_TABLE("output_errors", result,
    "output TEXT, l2 REAL, noise REAL, signal REAL, cosine, max_abs_error REAL, parts INTEGER,\n"
    "  items INTEGER, agreed INTEGER, labelled INTEGER, fp32_correct INTEGER,\n"
    "  quantized_correct INTEGER")
    CHECKED_TABLE("part_errors", result, "part TEXT NOT NULL, noise REAL, signal REAL")
    CHECKED_TABLE("worst_samples", result, "sample TEXT NOT NULL, sqnr_db")
    CHECKED_TABLE("findings", result,
    "cause TEXT NOT NULL, layer_position INTEGER, message TEXT, evidence TEXT, fix TEXT,\n"
    "  sqnr_db_before, sqnr_db_after, samples INTEGER, int8_mac_share REAL")

    "CREATE TABLE tunings (id INTEGER PRIMARY KEY, " OWNER(model) ",\n  " TIME ",\n"
    "  key TEXT NOT NULL UNIQUE, chosen INTEGER, cost_kind INTEGER, fitted_samples INTEGER,\n"
    "  judged_samples INTEGER, missed TEXT, interrupted INTEGER, points INTEGER, checksum INTEGER);"
    CHECKED_TABLE("tuning_points", tuning,
    "config_id INTEGER NOT NULL REFERENCES configs, label TEXT, cost REAL,\n"
    "  int8_mac_share REAL, sqnr_db, fitted_sqnr_db")
    "CREATE TABLE trials (key TEXT PRIMARY KEY, figures BLOB NOT NULL, checksum INTEGER);"

    "CREATE TABLE history (id INTEGER PRIMARY KEY AUTOINCREMENT, " OWNER(config) ",\n  " TIME ",\n"
    "  result_id INTEGER REFERENCES results ON DELETE SET NULL, change TEXT NOT NULL,\n"
    "  resumable INTEGER NOT NULL, checkpoint TEXT UNIQUE);"
    "CREATE INDEX history_by_config ON history (config_id);";

static const char model_paths[] =
    "CREATE TABLE model_paths (" OWNER(model) ", path TEXT NOT NULL,\n"
    "  PRIMARY KEY (model_id, path));";

static const char format_3[] =
    "ALTER TABLE layer_errors ADD COLUMN impact_is_estimate INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE layer_errors ADD COLUMN task_impact_noise REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE layer_errors ADD COLUMN task_impact_signal REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE findings ADD COLUMN agreement_before REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE findings ADD COLUMN agreement_after REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE tuning_points ADD COLUMN file_bytes REAL NOT NULL DEFAULT 0;"
    "ALTER TABLE tuning_points ADD COLUMN agreement REAL NOT NULL DEFAULT 0;"
    "CREATE TABLE deployments (id INTEGER PRIMARY KEY,\n"
    "  run_id INTEGER NOT NULL REFERENCES history ON DELETE CASCADE,\n  " TIME ",\n"
    "  runtime TEXT NOT NULL, version TEXT NOT NULL, sqnr_db, fp32_seconds REAL, seconds REAL,\n"
    "  int8_mac_share REAL, UNIQUE (run_id, runtime));"
    LIST_TABLE("deployed_layers", deployment,
    "layer TEXT NOT NULL, kernel TEXT NOT NULL, int8 INTEGER NOT NULL, seconds REAL")

    CHECKED_TABLE("tasks", result,
    "task TEXT NOT NULL, recognised INTEGER, reading TEXT NOT NULL, measure TEXT NOT NULL,\n"
    "  agreement REAL, agreement_low REAL, agreement_high REAL, items INTEGER,\n"
    "  summary TEXT NOT NULL, measures INTEGER, accuracy_measure TEXT NOT NULL, labelled INTEGER,\n"
    "  fp32_accuracy REAL, quantized_accuracy REAL, classes INTEGER")
    CHECKED_TABLE("task_measures", result, "measure TEXT NOT NULL, value");
// clang-format on

/* Append to the list; never edit a released migration. */
const QsSchema qs_schema = {3, (const char *const[]){format_1, model_paths, format_3}};

static bool check_format(const QsSchema *schema, int64_t format, GError **error)
{
    if (format < 0 || format > schema->format)
        return qs_fail(error, QS_ERROR_UNSUPPORTED,
                       "a newer qscope wrote it (format %d; this one reads up to %d)", (int)format,
                       schema->format);
    return true;
}

bool qs_schema_check_header(const char *path, GError **error)
{
    enum { HEADER_WORDS = 25, VERSION_WORD = 15, APPLICATION_WORD = 17 };
    static const char magic[] = "SQLite format 3";
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return qs_fail(error, QS_ERROR_INVALID, "it is not a regular file");
    FILE *file = fopen(path, "rbe");
    if (!file)
        return true;
    uint32_t header[HEADER_WORDS];
    size_t size = fread(header, 1, sizeof header, file);
    (void)fclose(file);
    if (size == 0)
        return true;
    if (size < sizeof header || memcmp(header, magic, sizeof magic) != 0)
        return qs_fail(error, QS_ERROR_INVALID, "it is damaged or is not an SQLite file");
    if (GUINT32_FROM_BE(header[APPLICATION_WORD]) != APPLICATION_ID)
        return qs_fail(error, QS_ERROR_INVALID, "it belongs to another program");
    return check_format(&qs_schema, GUINT32_FROM_BE(header[VERSION_WORD]), error);
}

static bool migrate(QsSql *sql, const QsSchema *schema, GError **error)
{
    /* Rebuilding a table means dropping it, which would otherwise delete all that it owns. */
    qs_sql_script(sql, "PRAGMA foreign_keys = OFF");
    qs_sql_begin(sql, QS_SQL_WRITE);
    /* Asked again under the lock, since another process may have got here first. */
    int64_t found = qs_sql_run(sql, "PRAGMA user_version", "");
    for (int64_t format = found; format >= 0 && format < schema->format; format++) {
        g_autofree char *stamp =
            g_strdup_printf("PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
                            (int)format + 1);
        qs_sql_script(sql, schema->migrations[format]);
        qs_sql_script(sql, stamp);
    }
    bool done = qs_sql_end(sql, error);
    qs_sql_script(sql, "PRAGMA foreign_keys = ON");
    return done && check_format(schema, found, error);
}

bool qs_schema_prepare(QsSql *sql, const QsSchema *schema, GError **error)
{
    qs_sql_begin(sql, QS_SQL_READ);
    int64_t format = qs_sql_run(sql, "PRAGMA user_version", "");
    QsQuery *check = qs_sql_query(sql, "PRAGMA quick_check(1)", "");
    if (qs_sql_next(sql, check) && g_strcmp0(qs_query_text(check, 0), "ok") != 0)
        qs_sql_fail(sql, "it is damaged");
    return qs_sql_end(sql, error) && check_format(schema, format, error) &&
           (format == schema->format || migrate(sql, schema, error));
}
