/* The model as an FMI 2.0 co-simulation slave. Its inputs are read at each sample time, and its
 * outputs are held in between. Value references count the inputs, and then the outputs. */
#if !defined(DISABLE_PREFIX) && !defined(FMI2_OVERRIDE_FUNCTION_PREFIX)
#define FMI2_FUNCTION_PREFIX ${name}_
#endif
#include <stdlib.h>
#include <string.h>
#include "fmi2Functions.h"

#define INPUTS ${NAME}_INPUTS
#define OUTPUTS ${NAME}_OUTPUTS
#define SAMPLE_TIME $dt
#define SAME_TIME 1e-6 /* In samples. */

typedef struct {
  double state[${NAME}_STATE_LENGTH], u[INPUTS + 1], y[OUTPUTS];
  double start, now, samples; /* samples is the number of the next one, and now is in samples. */
} Values;

typedef struct {
  Values values;
  fmi2CallbackLogger logger;
  fmi2ComponentEnvironment environment;
  char name[256];
} Instance;

static fmi2Status fail(fmi2Component c, const char *message) {
  Instance *instance = c;
  if (instance && instance->logger) {
    instance->logger(instance->environment, instance->name, fmi2Error, "logStatusError", message);
  }
  return fmi2Error;
}

static fmi2Status none(fmi2Component c, size_t count) {
  return count ? fail(c, "The model has only real variables.") : fmi2OK;
}

static fmi2Status unsupported(fmi2Component c) { return fail(c, "This function is not supported."); }

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

fmi2Status fmi2Reset(fmi2Component c) {
  static const double first_u[INPUTS + 1] = {$first_u};
  Values *values = &((Instance *)c)->values;
  memset(values, 0, sizeof *values);
  memcpy(values->u, first_u, sizeof first_u);
  ${name}_reset(values->state);
  return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
    const fmi2CallbackFunctions *functions, fmi2Boolean visible, fmi2Boolean logging) {
  Instance *instance = calloc(1, sizeof *instance);
  if (!instance) return NULL;
  if (functions) instance->logger = functions->logger, instance->environment = functions->componentEnvironment;
  if (name) strncpy(instance->name, name, sizeof instance->name - 1);
  if (type != fmi2CoSimulation || !guid || strcmp(guid, "$guid")) {
    fail(instance, "Expected co-simulation, with the GUID of this model's description.");
    free(instance);
    return NULL;
  }
  fmi2Reset(instance);
  return instance;
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
    fmi2Real start, fmi2Boolean has_stop, fmi2Real stop) {
  ((Instance *)c)->values.start = start;
  return fmi2OK;
}

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2Real value[]) {
  for (size_t i = 0; i < count; i++) {
    if ((double)vr[i] >= INPUTS) return fail(c, "Only an input can be set.");
    ((Instance *)c)->values.u[vr[i]] = value[i];
  }
  return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference vr[], size_t count, fmi2Real value[]) {
  Values values = ((Instance *)c)->values;
  /* On a sample time the outputs are those of that sample, so a copy takes its step. */
  if (values.now > values.samples - SAME_TIME && ${name}_step(values.state, values.u, values.y)) {
    return fail(c, "An input or output is not finite.");
  }
  for (size_t i = 0; i < count; i++) {
    if (vr[i] >= INPUTS + OUTPUTS) return fail(c, "There is no such variable.");
    value[i] = (double)vr[i] < INPUTS ? values.u[vr[i]] : values.y[vr[i] - INPUTS];
  }
  return fmi2OK;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean is_final) {
  Values *values = &((Instance *)c)->values;
  if (!(step >= 0 && isfinite(time + step))) return fail(c, "A step must be finite, and go forward.");
  values->now = (time + step - values->start) / SAMPLE_TIME;
  for (; values->samples <= values->now - SAME_TIME; values->samples++) {
    if (${name}_step(values->state, values->u, values->y)) return fail(c, "An input or output is not finite.");
  }
  return fmi2OK;
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *state) {
  if (!*state && !(*state = malloc(sizeof(Values)))) return fail(c, "Out of memory.");
  *(Values *)*state = ((Instance *)c)->values;
  return fmi2OK;
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate state) {
  ((Instance *)c)->values = *(Values *)state;
  return fmi2OK;
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *state) {
  free(*state);
  *state = NULL;
  return fmi2OK;
}

/* The standard asks for all of these. */
fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t count, const fmi2String kinds[]) { return fmi2OK; }
fmi2Status fmi2EnterInitializationMode(fmi2Component c) { return fmi2OK; }
fmi2Status fmi2ExitInitializationMode(fmi2Component c) { return fmi2OK; }
fmi2Status fmi2Terminate(fmi2Component c) { return fmi2OK; }
fmi2Status fmi2GetInteger(fmi2Component c, const fmi2ValueReference vr[], size_t count, fmi2Integer value[]) { return none(c, count); }
fmi2Status fmi2GetBoolean(fmi2Component c, const fmi2ValueReference vr[], size_t count, fmi2Boolean value[]) { return none(c, count); }
fmi2Status fmi2GetString(fmi2Component c, const fmi2ValueReference vr[], size_t count, fmi2String value[]) { return none(c, count); }
fmi2Status fmi2SetInteger(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2Integer value[]) { return none(c, count); }
fmi2Status fmi2SetBoolean(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2Boolean value[]) { return none(c, count); }
fmi2Status fmi2SetString(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2String value[]) { return none(c, count); }
fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate state, size_t *size) { return unsupported(c); }
fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate state, fmi2Byte bytes[], size_t size) { return unsupported(c); }
fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *state) { return unsupported(c); }
fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference of[], size_t rows, const fmi2ValueReference by[], size_t columns, const fmi2Real seed[], fmi2Real slope[]) { return unsupported(c); }
fmi2Status fmi2SetRealInputDerivatives(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2Integer order[], const fmi2Real value[]) { return unsupported(c); }
fmi2Status fmi2GetRealOutputDerivatives(fmi2Component c, const fmi2ValueReference vr[], size_t count, const fmi2Integer order[], fmi2Real value[]) { return unsupported(c); }
fmi2Status fmi2CancelStep(fmi2Component c) { return unsupported(c); }
fmi2Status fmi2GetStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Status *value) { return fmi2Discard; }
fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Real *value) { return fmi2Discard; }
fmi2Status fmi2GetIntegerStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Integer *value) { return fmi2Discard; }
fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *value) { return fmi2Discard; }
fmi2Status fmi2GetStringStatus(fmi2Component c, const fmi2StatusKind kind, fmi2String *value) { return fmi2Discard; }
