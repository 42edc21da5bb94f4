/* A predictive controller that priorid generated. C99; it needs the math library and no heap.
 *
 *     static ${name}_controller controller;
 *     ${name}_reset(&controller, u, y, disturbance);    the plant is taken to rest there
 *     at each sample:
 *         ${name}_step(&controller, y, setpoint, disturbance, 1, applied, u);
 *
 * Signals are in the units of the data, and in the order of the lists of names.
 */
#ifndef ${NAME}_DECLARED
#define ${NAME}_DECLARED

#define ${NAME}_INPUTS $inputs /* Those that it moves. */
#define ${NAME}_DISTURBANCES $disturbances
#define ${NAME}_OUTPUTS $outputs
#define ${NAME}_HORIZON $horizon
#define ${NAME}_SAMPLE_TIME $dt /* 0 if it is not known. */

/* What a step returns, added together. Whatever it returns, u is within its bounds. */
#define ${NAME}_MISSING 1 /* A reading was NaN or implausible, and the model stood in for it. */
#define ${NAME}_FAILED 2 /* No new plan was made, and the last is followed. If it lasts, reset. */

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  /* These may be changed between steps, but an output with no bound at export cannot get one. */
  double u_min[$inputs], u_max[$inputs], y_min[$outputs], y_max[$outputs];
  /* The last plan, and the outputs that it expects from the last measurement on. */
  double plan[$moves][$inputs], y[$horizon + 1][$outputs];

  /* The rest is the controller's own. */
  double state[$state_length], u[$all_inputs], correction[$joint], bias[$joint];
  double covariance[$joint][$joint], jacobian[$joint][$known];
  double previous[$inputs], trial[$moves][$inputs];
  double future_u[$horizon + 1][$all_inputs], setpoints[$horizon][$outputs];
  double slopes[$horizon + 1][$outputs][$variables], state_slopes[2][$state_length][$variables];
  double end[$tail], end_slopes[$tail][$variables], product[$tail][$tail];
#if $is_nonlinear
  double transposed[$tail][$tail], pushes[$inputs][$tail], last_jacobian[$joint][$known];
  double cost_to_go[$tail][$tail], weights[$tail][$tail];
#endif
  double hessian[$variables][$variables], gradient[$variables], rows[$row_length][$variables];
  double low[$variables + $row_length], high[$variables + $row_length], change[$variables];
  double cost, last_stage, samples, work[$work];
  int stalled, is_observed, integer_work[$integer_work];
} ${name}_controller;

/* In UTF-8. Each list ends with a null pointer. */
extern const char *const ${name}_input_names[];
extern const char *const ${name}_disturbance_names[];
extern const char *const ${name}_output_names[];

/* Takes the plant to rest at y under u. It takes as long as some hundred steps of the model, and
 * returns what a step would. disturbance may be null if there are none. */
int ${name}_reset(${name}_controller *c, const double *u, const double *y, const double *disturbance);

/* Takes the measured y(t), and gives u(t). setpoint and disturbance have so many rows, the first
 * for the next measurement and for now; the last row holds. applied is the u(t-1) that the plant
 * really got, or null if that was the last answer. */
int ${name}_step(${name}_controller *c, const double *y, const double *setpoint,
    const double *disturbance, int rows, const double *applied, double *u);

#ifdef __cplusplus
}
#endif
#endif
