#include "app/deployment.h"

#include "app/study_parts.h"
#include "app/values.h"
#include "core/runtime/departure.h"
#include "core/runtime/fixes.h"
#include "core/runtime/measure.h"
#include "storage/formats/format.h"

#include <math.h>

enum {
    DEFAULT_TIMEOUT_S = 120, /* room to compile a model for an accelerator */
    LONGEST_TIMEOUT_S = 1000000,
    MOST_FINALISTS = 6, /* each costs a pass over the samples and two seconds of timing */
};

bool qs_read_deployment(const QsArguments *arguments, QsDeployment *deployment, GError **error)
{
    const char *runtime = qs_arguments_text(arguments, QS_OPTION_RUNTIME);
    *deployment = (QsDeployment){.runtime = runtime, .timeout = DEFAULT_TIMEOUT_S};
    return qs_read_goals(arguments, &deployment->goals, error) &&
           qs_read_number(arguments, QS_OPTION_RUNTIME_TIMEOUT, 0.001, LONGEST_TIMEOUT_S,
                          &deployment->timeout, error) &&
           qs_arguments_need(arguments, QS_OPTION_RUNTIME_TIMEOUT, runtime, "--runtime NAME",
                             error);
}

static void add_missed(GStrvBuilder *missed, const QsDeployed *deployed, char *taken)
{
    g_autofree char *what = taken;
    g_autofree char *sentence = g_strdup_printf("in %s, %s", deployed->runtime, what);
    g_strv_builder_add(missed, sentence);
}

static void judge_figure(GStrvBuilder *missed, const QsDeployed *deployed, const char *name,
                         double figure, QsOptionId option, double least)
{
    const char *gate = qs_option_at(option)->name;
    if (isnan(figure) && !isnan(least))
        add_missed(missed, deployed,
                   g_strdup_printf("%s is not told, so --%s cannot be met", name, gate));
    else if (figure < least)
        add_missed(missed, deployed,
                   g_strdup_printf("%s is %.4g, below --%s %g", name, figure, gate, least));
}

char **qs_deployment_missed(const QsDeployment *deployment, const QsDeployed *deployed,
                            GError **error)
{
    if (!deployed)
        return g_strdupv((char *[]){"the runtime gave no figures to judge", NULL});
    QsGoals goals = deployment->goals;
    goals.min_int8_share = goals.min_speedup = NAN;
    g_auto(GStrv) accuracy = qs_goals_missed(&goals, deployed->result, error);
    if (!accuracy)
        return NULL;
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    for (char **sentence = accuracy; *sentence; sentence++)
        add_missed(missed, deployed, g_strdup(*sentence));
    judge_figure(missed, deployed, "the share of multiply-accumulates on integer kernels",
                 deployed->int8_mac_share, QS_OPTION_MIN_INT8_SHARE,
                 deployment->goals.min_int8_share);
    judge_figure(missed, deployed, "the speed-up over fp32", qs_deployed_speedup(deployed),
                 QS_OPTION_MIN_SPEEDUP, deployment->goals.min_speedup);
    return g_strv_builder_end(missed);
}

/* The file given with --against, if that is to be run and not an export of the config. */
static const char *given_file(const QsStudy *study, const QsConfig *config)
{
    return qs_study_is_as_imported(study, config) &&
                   qs_file_can_stand_for(study->imported->file, study->model)
               ? study->imported->file->path
               : NULL;
}

static QsDeployed *measure(QsStudy *study, QsRunner *runner, const QsConfig *config,
                           bool runs_given, GError **error)
{
    g_autoptr(QsPlan) plan = qs_study_plan(study, config, runner->progress, error);
    const char *given = plan && runs_given ? given_file(study, config) : NULL;
    QsDeployed *deployed =
        plan ? qs_runner_measure(runner, study->engine->evaluator, plan, given, error) : NULL;
    if (!deployed)
        return NULL;
    if (runs_given && config->against)
        qs_result_add_note(
            deployed->result,
            given ? "the runtime ran %s itself"
                  : "the runtime ran qscope's export with the scales of %s, not that file itself",
            config->against);
    if (given)
        return deployed;
    g_auto(GStrv) losses = qs_format_losses(&qs_format_onnx, plan);
    if (*losses)
        qs_result_add_note(deployed->result, "ONNX cannot express %s%s, so the runtime ran without",
                           losses[0], losses[1] ? " and more" : "");
    return deployed;
}

static bool meets_goals(const QsDeployment *deployment, const QsDeployed *deployed)
{
    g_auto(GStrv) missed = qs_deployment_missed(deployment, deployed, NULL);
    return missed && !*missed;
}

/* Tries the points nearest the choice first. The runtime sees the samples that calibrated, so a
 * point must also have reached the goal on those that the search held out. */
static bool choose_again(QsStudy *study, QsRunner *runner, const QsDeployment *deployment,
                         QsTuning *tuning, QsDeployed **deployed, GError **error)
{
    for (int step = 1, tried = 0; step < 2 * tuning->point_count && tried < MOST_FINALISTS;
         step++) {
        int index = tuning->chosen + (step % 2 ? (step + 1) / 2 : -step / 2);
        if (index < 0 || index >= tuning->point_count ||
            tuning->points[index].sqnr_db < deployment->goals.min_sqnr_db)
            continue;
        tried++;
        g_autoptr(QsDeployed) other =
            measure(study, runner, tuning->points[index].config, false, error);
        if (!other)
            return false;
        if (meets_goals(deployment, other)) {
            tuning->chosen = index;
            qs_deployed_free(*deployed);
            *deployed = g_steal_pointer(&other);
            break;
        }
    }
    return true;
}

/* The figures stand even if the runtime fails on the models that this takes. */
static void explain(const QsStudy *study, QsRunner *runner, QsDeployed *deployed)
{
    g_autoptr(GError) cause = NULL;
    if (!qs_deployed_explain(deployed, runner, study->engine, &cause))
        qs_result_add_note(deployed->result, "the comparison of layers was cut short: %s",
                           cause->message);
}

/* An export or a search may have no run in the history yet; evaluating makes one. */
static void record(QsStudy *study, const QsDeployed *deployed, const QsProgress *progress)
{
    if (!qs_store_is_on_disk(study->store))
        return;
    g_autoptr(QsResult) simulated = qs_study_evaluate(study, deployed->result->plan->config,
                                                      QS_ANALYSIS_ERRORS, progress, NULL);
    if (simulated)
        qs_store_save_deployed(study->store, deployed);
}

/* tuning may be NULL. */
static QsDeployed *deploy(QsStudy *study, const QsConfig *config, QsTuning *tuning,
                          const QsDeployment *deployment, const QsProgress *progress,
                          GError **error)
{
    g_autoptr(QsRunner) runner =
        qs_runner_open(deployment->runtime, deployment->timeout, progress, error);
    g_autoptr(QsDeployed) deployed =
        runner ? measure(study, runner, config, deployment->runs_given, error) : NULL;
    bool chooses = deployed && tuning && !*tuning->missed && !meets_goals(deployment, deployed);
    if (deployed &&
        (!chooses || choose_again(study, runner, deployment, tuning, &deployed, error))) {
        /* Layers are compared in an export with probes, which says nothing of another file. */
        if (!deployment->runs_given || !given_file(study, config))
            explain(study, runner, deployed);
        record(study, deployed, progress);
        return g_steal_pointer(&deployed);
    }
    if (error && !g_error_matches(*error, QS_ERROR, QS_ERROR_CANCELLED))
        g_prefix_error(error, "--runtime %s: ", deployment->runtime);
    return NULL;
}

QsDeployed *qs_deploy(QsStudy *study, const QsConfig *config, const QsDeployment *deployment,
                      const QsProgress *progress, GError **error)
{
    return deploy(study, config, NULL, deployment, progress, error);
}

/* Where the runtime does worse than simulated and a fix mends that, the search starts again with
 * the fix, so that every figure of its curve is one of a config that works there. */
static bool search_with_fixes(QsStudy *study, QsTuning *tuning, const QsTuneOptions *options,
                              const QsDeployment *deployment, QsDeployed **deployed,
                              const QsProgress *progress, GError **error)
{
    const QsResult *found = (*deployed)->result;
    g_autoptr(QsConfig) start = qs_config_copy(tuning->points[0].config);
    for (int i = 0; i < found->finding_count; i++)
        if (!qs_config_apply_fix(start, found->findings[i].fix, error))
            return false;
    if (tuning->interrupted || qs_config_equal(start, tuning->points[0].config))
        return true;
    g_autoptr(QsTuning) again = qs_study_tune(study, start, options, progress, error);
    g_autoptr(QsDeployed) mended = again ? deploy(study, again->points[again->chosen].config, again,
                                                  deployment, progress, error)
                                         : NULL;
    if (!mended)
        return false;
    if (mended->result->sqnr_db <= found->sqnr_db ||
        (meets_goals(deployment, *deployed) && !meets_goals(deployment, mended)))
        return true;
    qs_result_add_note(mended->result,
                       "the first choice gave %.1f dB there, departing at %s, so the search was "
                       "run again with the fix for that",
                       found->sqnr_db, study->model->layers[found->findings[0].layer].name);
    QsTuning first = *tuning;
    *tuning = *again;
    *again = first;
    qs_deployed_free(*deployed);
    *deployed = g_steal_pointer(&mended);
    return true;
}

QsDeployed *qs_deploy_tuning(QsStudy *study, QsTuning *tuning, const QsTuneOptions *options,
                             const QsDeployment *deployment, const QsProgress *progress,
                             GError **error)
{
    g_autoptr(QsDeployed) deployed =
        deploy(study, tuning->points[tuning->chosen].config, tuning, deployment, progress, error);
    if (deployed &&
        !search_with_fixes(study, tuning, options, deployment, &deployed, progress, error))
        return NULL;
    g_auto(GStrv) there = qs_deployment_missed(deployment, deployed, error);
    if (!there)
        return NULL;
    g_autoptr(GStrvBuilder) missed = g_strv_builder_new();
    g_strv_builder_addv(missed, (const char **)tuning->missed);
    g_strv_builder_addv(missed, (const char **)there);
    g_strfreev(tuning->missed);
    tuning->missed = g_strv_builder_end(missed);
    return g_steal_pointer(&deployed);
}

QsResult *qs_compare_dump(QsStudy *study, const QsConfig *config, const char *folder,
                          const QsProgress *progress, GError **error)
{
    g_autoptr(QsPlan) plan = qs_study_plan(study, config, progress, error);
    if (!plan)
        return NULL;
    const QsEvaluator *evaluator = study->engine->evaluator;
    QsDeparture departure;
    if (!qs_departure_in_dump(folder, evaluator, plan, &departure, progress, error)) {
        g_prefix_error(error, "--tensors: ");
        return NULL;
    }
    QsResult *result = qs_result_new(plan);
    qs_result_add_note(
        result, "layers' outputs in %s were compared with the simulation of sample %s: %d found%s",
        folder, evaluator->dataset->samples[0].name, departure.tensors,
        departure.layer == QS_NONE ? ", and none is worse" : "");
    if (departure.layer != QS_NONE)
        qs_departure_add_finding(&departure, "on the device", result);
    return result;
}
