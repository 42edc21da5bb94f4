/* The controller. It follows priorid.control's observer, prediction, terminal, subproblem and
 * solver, function by function. The model and the solvers above are CasADi's. */
typedef ${name}_controller Controller;
enum {
  NX = $states, NU = $all_inputs, NY = $outputs, NM = $inputs, ND = $disturbances,
  JOINT = $joint, TAIL = $tail, HORIZON = $horizon, MOVES = $moves, NV = $variables,
  FIRST_MOVE = $first_move, RATED = $rated, BOUNDED = $bounded, ROWS = MOVES * RATED + HORIZON * BOUNDED
};
#define EACH(i, count) for (int i = 0; i < (count); i++)

$constants

static double clip(double value, double low, double high) {
  return value < low ? low : value > high ? high : value;
}

/* Most slopes of lags and delays are zero, and those of an average's failed member are NaN. */
static int counts(double slope) { return fabs(slope) > 0; }

static double dot(const double *a, const double *b, int size) {
  double total = 0;
  EACH(i, size) total += a[i] * b[i];
  return total;
}

static void add_multiple(double *restrict target, double factor, const double *restrict source, int size) {
  EACH(i, size) target[i] += factor * source[i];
}

static void add_outer(double *matrix, double factor, const double *column, int size) {
  EACH(i, size) if (counts(column[i])) add_multiple(matrix + i * size, factor * column[i], column, size);
}

/* S = J S J', where J is the first `columns` of each row of `by`, and those rows are `stride` long. */
static void transform(Controller *c, double *s, int size, const double *by, int columns, int stride) {
  EACH(i, size) {
    memset(c->product[i], 0, sizeof c->product[i]);
    EACH(k, columns) if (counts(by[i * stride + k])) add_multiple(c->product[i], by[i * stride + k], s + k * size, columns);
  }
  EACH(i, size) EACH(j, i + 1) {
    double total = 0;
    EACH(k, columns) if (counts(by[i * stride + k])) total += by[i * stride + k] * c->product[j][k];
    s[i * size + j] = s[j * size + i] = total;
  }
}

/* One step of the model, with its Jacobian. Returns whether the outputs are finite. */
static int stage(Controller *c, double *state, const double *u, double *y) {
  double next[NX + 1];
  const double *arguments[] = {state, u};
  double *results[] = {next, y, c->jacobian[0]};
  ${name}_casadi_stage(arguments, results, 0, 0, 0);
  EACH(i, NX) state[i] = next[i];
  EACH(j, NY) if (!isfinite(y[j])) return 0;
  return 1;
}

static int observe(Controller *c, const double *measured) {
  double following[NX + 1], y[NY], column[JOINT], *covariance = c->covariance[0];
  int status = 0;
  EACH(i, NX) following[i] = c->state[i];
  if (!stage(c, following, c->u, y)) return ${NAME}_FAILED;
  transform(c, covariance, JOINT, c->jacobian[0], NX, NX + NU);
  EACH(j, NOISES) add_outer(covariance, 1, INNOVATIONS + j * JOINT, JOINT);
  EACH(k, NU) {
    EACH(i, JOINT) column[i] = counts(c->jacobian[i][NX + k]) ? c->jacobian[i][NX + k] * INPUT_NOISE[k] : 0;
    add_outer(covariance, 1, column, JOINT);
  }
  memset(c->correction, 0, sizeof c->correction);
  EACH(j, NY) {
    double error = measured[j] - y[j], variance = c->covariance[NX + j][NX + j] + NOISE[j];
    if (!(fmin(fabs(measured[j] - Y_MEAN[j]), fabs(error)) < IMPLAUSIBLE * Y_STD[j])) {
      error = c->bias[NX + j];
      status = ${NAME}_MISSING;
    }
    if (!isfinite(variance)) return ${NAME}_FAILED;
    memcpy(column, c->covariance[NX + j], sizeof column);
    add_multiple(c->correction, (error - c->correction[NX + j]) / variance, column, JOINT);
    add_outer(covariance, -1 / variance, column, JOINT);
    c->bias[NX + j] += AVERAGING * (error - c->bias[NX + j]);
  }
  EACH(i, NX) c->bias[i] += AVERAGING * (c->correction[i] - c->bias[i]);
  return status;
}

static void advance(Controller *c) {
  double y[NY];
  stage(c, c->state, c->u, y);
  add_multiple(c->state, 1, c->correction, NX);
}

#if $is_nonlinear
#define WEIGHTS(c) ((c)->weights[0])

static void keep_weights(Controller *c) {
  memcpy(c->weights, c->cost_to_go, sizeof c->weights);
  EACH(i, TAIL) c->weights[i][i] -= STAGE_WEIGHTS[i];
}

/* One iteration of the Riccati equation, for the terminal cost. */
static void follow_plan(Controller *c) {
  double column[TAIL], now = 0, usual = 0;
  EACH(i, JOINT) EACH(k, NX + NM) {
    double slope = c->last_jacobian[i][k < NX ? k : NX + MANIPULATED[k - NX]];
    double *mean = k < NX ? &c->transposed[k][i] : &c->pushes[k - NX][i];
    *mean += FOLLOWING * ((counts(slope) ? slope : 0) - *mean);
  }
  EACH(i, TAIL) now += fabs(c->cost_to_go[i][i]), usual += FIRST_COST[i * TAIL + i];
  if (!(now <= EXPLODED * usual)) memcpy(c->cost_to_go, FIRST_COST, sizeof c->cost_to_go);
  EACH(i, TAIL) {
    EACH(k, TAIL) c->cost_to_go[i][k] *= DISCOUNT;
    c->cost_to_go[i][i] += STAGE_WEIGHTS[i];
  }
  if (FIRST_MOVE) keep_weights(c);
  EACH(k, NM) {
    EACH(i, TAIL) column[i] = dot(c->cost_to_go[i], c->pushes[k], TAIL);
    add_outer(c->cost_to_go[0], -1 / (fmax(dot(column, c->pushes[k], TAIL), 0) + TAIL_MOVE_WEIGHTS[k]), column, TAIL);
  }
  if (!FIRST_MOVE) keep_weights(c);
  transform(c, c->cost_to_go[0], TAIL, c->transposed[0], TAIL, TAIL);
}
#else
#define WEIGHTS(c) TERMINAL_WEIGHTS
#define follow_plan(c)
#endif

/* Runs the model under the trial, and carries the slopes by each of its entries along. */
static int predict(Controller *c) {
  double state[NX + 1];
  EACH(i, NX) state[i] = c->state[i];
  memset(c->state_slopes, 0, sizeof c->state_slopes);
  EACH(t, HORIZON + 1) {
    int move = t - FIRST_MOVE < MOVES ? t - FIRST_MOVE : MOVES - 1;
    EACH(k, NM) c->future_u[t][MANIPULATED[k]] = move < 0 ? c->previous[k] : c->trial[move][k];
    if (t == HORIZON) EACH(i, NX) c->end[i] = state[i];
    if (!stage(c, state, c->future_u[t], c->y[t])) return 0;
    add_multiple(state, 1, t ? c->bias : c->correction, NX);
    add_multiple(c->y[t], 1, c->bias + NX, NY);
    if (move >= 0) EACH(i, JOINT) {
      double *row = i < NX ? c->state_slopes[1 - t % 2][i] : c->slopes[t][i - NX];
      const double *own = c->jacobian[i];
      EACH(v, NV) row[v] = 0;
      EACH(k, NX) if (counts(own[k])) add_multiple(row, own[k], c->state_slopes[t % 2][k], (move + 1) * NM);
      EACH(k, NM) if (counts(own[NX + MANIPULATED[k]])) row[move * NM + k] += own[NX + MANIPULATED[k]] * U_STD[k];
    }
  }
  EACH(i, NX) c->end[i] = counts(state[i] - c->end[i]) ? state[i] - c->end[i] : 0;
  EACH(j, NY) c->end[NX + j] = c->y[HORIZON][j] - clip(c->setpoints[HORIZON - 1][j], c->y_min[j], c->y_max[j]);
  EACH(k, TAIL - JOINT) c->end[JOINT + k] = c->trial[MOVES - 1][k] - TARGETS[k];
  return 1;
}

static double move_of(const Controller *c, int row, int k) {
  return c->trial[row][k] - (row ? c->trial[row - 1][k] : c->previous[k]);
}

static int samples_of(int row) { return row < MOVES - 1 ? 1 : HORIZON - row; }

static double stage_cost(const Controller *c, int t) {
  double total = 0;
  EACH(j, NY) {
    double y = c->y[t][j], error = y - c->setpoints[t - 1][j], violation = y - clip(y, c->y_min[j], c->y_max[j]);
    total += ERROR_WEIGHTS[j] * error * error + VIOLATION_WEIGHTS[j] * violation * violation;
  }
  return total;
}

static double cost_of(const Controller *c) {
  double total = 0;
  EACH(i, TAIL) total += c->end[i] * dot(WEIGHTS(c) + i * TAIL, c->end, TAIL);
  EACH(t, HORIZON) total += stage_cost(c, t + 1);
  EACH(row, MOVES) EACH(k, NM) {
    double move = move_of(c, row, k), miss = c->trial[row][k] - TARGETS[k];
    total += MOVE_WEIGHTS[k] * move * move + samples_of(row) * (TARGET_WEIGHTS[k] * miss + PRICES[k]) * miss;
  }
  return total;
}

static void pose_cost(Controller *c) {
  memset(c->hessian, 0, sizeof c->hessian);
  memset(c->gradient, 0, sizeof c->gradient);
  EACH(t, HORIZON) EACH(j, NY) {
    const double *slopes = c->slopes[t + 1][j];
    add_multiple(c->gradient, ERROR_WEIGHTS[j] * (c->y[t + 1][j] - c->setpoints[t][j]), slopes, NV);
    EACH(v, NV) if (slopes[v] != 0) add_multiple(c->hessian[v], ERROR_WEIGHTS[j] * slopes[v], slopes, v + 1);
  }
  EACH(row, MOVES) EACH(k, NM) {
    int v = row * NM + k;
    double std = U_STD[k], weight = MOVE_WEIGHTS[k] * std * std, move_gradient = weight * move_of(c, row, k) / std;
    double miss = c->trial[row][k] - TARGETS[k];
    c->hessian[v][v] += weight + DAMPING + samples_of(row) * TARGET_WEIGHTS[k] * std * std;
    c->gradient[v] += move_gradient + samples_of(row) * (TARGET_WEIGHTS[k] * miss + PRICES[k] / 2) * std;
    if (row) c->hessian[v - NM][v - NM] += weight, c->hessian[v][v - NM] -= weight, c->gradient[v - NM] -= move_gradient;
  }
  EACH(i, NX) EACH(v, NV) c->end_slopes[i][v] = c->state_slopes[1 - HORIZON % 2][i][v] - c->state_slopes[HORIZON % 2][i][v];
  EACH(j, NY) memcpy(c->end_slopes[NX + j], c->slopes[HORIZON][j], sizeof c->gradient);
  EACH(k, TAIL - JOINT) c->end_slopes[JOINT + k][NV - NM + k] = U_STD[k];
  EACH(i, TAIL) {
    const double *weights = WEIGHTS(c) + i * TAIL, *slopes = c->end_slopes[i];
    double weighted_slopes[NV] = {0};
    EACH(k, TAIL) if (counts(weights[k])) add_multiple(weighted_slopes, weights[k], c->end_slopes[k], NV);
    add_multiple(c->gradient, dot(weights, c->end, TAIL), slopes, NV);
    EACH(v, NV) if (slopes[v] != 0) add_multiple(c->hessian[v], slopes[v], weighted_slopes, v + 1);
  }
}

/* The QP in the scaled change of the trial. low and high bound that change, and then the rows. */
static void pose(Controller *c) {
  int n = 0;
  pose_cost(c);
  EACH(row, MOVES) EACH(k, NM) {
    c->low[n] = (c->u_min[k] - c->trial[row][k]) / U_STD[k];
    c->high[n++] = (c->u_max[k] - c->trial[row][k]) / U_STD[k];
  }
  EACH(row, MOVES) EACH(r, RATED) {
    int k = RATED_INPUTS[r];
    c->rows[n - NV][row * NM + k] = 1;
    if (row) c->rows[n - NV][(row - 1) * NM + k] = -1;
    c->low[n] = fmin((DU_MIN[k] - move_of(c, row, k)) / U_STD[k], 0);
    c->high[n++] = fmax((DU_MAX[k] - move_of(c, row, k)) / U_STD[k], 0);
  }
  EACH(t, HORIZON) EACH(b, BOUNDED) {
    int j = BOUNDED_OUTPUTS[b];
    EACH(v, NV) c->rows[n - NV][v] = c->slopes[t + 1][j][v] / Y_STD[j];
    c->low[n] = (c->y_min[j] - c->y[t + 1][j]) / Y_STD[j];
    c->high[n++] = (c->y_max[j] - c->y[t + 1][j]) / Y_STD[j];
  }
}

/* Most steps meet no bound, and need only a Newton step. */
static void solve(Controller *c) {
  const double *arguments[$arguments] = {c->hessian[0], c->gradient, c->rows[0], c->low, c->high};
  double *results[$results] = {c->change};
  int is_free = 1;
  ${name}_casadi_newton(arguments, results, c->integer_work, c->work, 0);
  EACH(n, NV + ROWS) {
    double value = n < NV ? c->change[n] : dot(c->rows[n - NV], c->change, NV);
    is_free &= c->low[n] <= value && value <= c->high[n];
  }
  if (is_free) return;
  /* Bounds that depend on each other can defeat a warm start. If a cold one fails too, the line
   * search goes along the Newton step. */
  for (double is_warm = 1; is_warm >= 0; is_warm--) {
    arguments[5] = &is_warm;
    if (!${name}_casadi_bounded(arguments, results, c->integer_work, c->work, 0)) return;
  }
}

/* previous + rate, rounded so that the move is no larger than rate to the last bit. */
static double reach(double previous, double rate) {
  double value = previous + rate;
  return fabs(value - previous) > fabs(rate) ? nextafter(value, previous) : value;
}

static void confine(const Controller *c, double (*plan)[NM]) {
  EACH(k, NM) EACH(row, MOVES) {
    double before = row ? plan[row - 1][k] : c->previous[k], margin = ON_BOUND * U_STD[k];
    double low = clip(reach(before, DU_MIN[k]), c->u_min[k], c->u_max[k]);
    double high = clip(reach(before, DU_MAX[k]), c->u_min[k], c->u_max[k]);
    plan[row][k] = plan[row][k] > high - margin ? high : plan[row][k] < low + margin ? low : plan[row][k];
  }
}

/* Makes the trial the plan if it costs less. Returns whether it did. */
static int try_plan(Controller *c) {
  confine(c, c->trial);
  double cost = predict(c) ? cost_of(c) : INFINITY;
  if (!(cost < c->cost)) return 0;
  c->cost = cost;
  c->last_stage = stage_cost(c, HORIZON);
  memcpy(c->plan, c->trial, sizeof c->plan);
#if $is_nonlinear
  memcpy(c->last_jacobian, c->jacobian, sizeof c->jacobian);
#endif
  return 1;
}

/* Gauss-Newton steps with a line search. Returns whether there is a new plan. */
static int optimise(Controller *c) {
  double share = 1;
  memcpy(c->trial, c->plan, sizeof c->plan);
  int has_plan = try_plan(c);
  if (has_plan) pose(c);
  if (!has_plan || c->stalled >= 2) { /* A constant input may lead out of a dead zone. */
    EACH(row, MOVES) EACH(k, NM) {
      c->trial[row][k] = USUAL_LOW[k] + fmod(0.5 + c->samples * STRIDES[k], 1) * (USUAL_HIGH[k] - USUAL_LOW[k]);
    }
    if (try_plan(c)) pose(c);
    else if (!has_plan) return 0;
  }
  solve(c);
  EACH(iteration, MAX_ITERATIONS) {
    double length = 0, before = c->cost;
    EACH(v, NV) {
      if (!isfinite(c->change[v])) return 0;
      c->trial[v / NM][v % NM] = c->plan[v / NM][v % NM] + share * c->change[v] * U_STD[v % NM];
      if (share * fabs(c->change[v]) > length) length = share * fabs(c->change[v]);
    }
    if (length < SHORT_STEP) {
      confine(c, c->trial);
      memcpy(c->plan, c->trial, sizeof c->plan);
      break;
    }
    if (!try_plan(c)) {
      share *= BACKTRACK;
    } else if (before - c->cost < LITTLE_GAIN * fabs(before)) {
      break;
    } else {
      pose(c);
      solve(c);
      share = fmin(2 * share, 1);
    }
  }
  return 1;
}

/* Takes the readings that are plausible. */
static int amend(Controller *c, const double *applied) {
  int status = 0;
  EACH(k, NM) {
    double distance = fmin(fabs(applied[k] - INPUT_MEAN[MANIPULATED[k]]), fabs(applied[k] - c->previous[k]));
    if (distance < IMPLAUSIBLE * U_STD[k]) c->previous[k] = applied[k];
    else status = ${NAME}_MISSING;
    if (!FIRST_MOVE) c->u[MANIPULATED[k]] = c->previous[k];
  }
  return status;
}

/* A value that is not finite is taken to be the one before it. */
static int write_future(Controller *c, const double *setpoint, const double *disturbance, int rows) {
  int status = 0;
  EACH(t, HORIZON) EACH(j, NY) {
    double value = setpoint[(t < rows ? t : rows - 1) * NY + j];
    c->setpoints[t][j] = isfinite(value) ? value : c->setpoints[t ? t - 1 : 0][j];
    if (!isfinite(value) && ERROR_WEIGHTS[j] > 0) status = ${NAME}_MISSING;
  }
  EACH(d, ND) {
    double value = c->future_u[FIRST_MOVE][MEASURED[d]];
    if (!isfinite(disturbance[d])) status = ${NAME}_MISSING;
    EACH(t, HORIZON + 1) {
      int row = t - FIRST_MOVE;
      if (row >= 0 && row < rows && isfinite(disturbance[row * ND + d])) value = disturbance[row * ND + d];
      c->future_u[t][MEASURED[d]] = value;
    }
  }
  return status;
}

int ${name}_reset(Controller *c, const double *u, const double *y, const double *disturbance) {
  int status;
  memset(c, 0, sizeof *c);
  EACH(k, NM) c->u_min[k] = U_MIN[k], c->u_max[k] = U_MAX[k], c->previous[k] = INPUT_MEAN[MANIPULATED[k]];
  EACH(j, NY) c->y_min[j] = Y_MIN[j], c->y_max[j] = Y_MAX[j], c->setpoints[0][j] = Y_MEAN[j];
  EACH(k, NU) c->future_u[FIRST_MOVE][k] = INPUT_MEAN[k];
  EACH(i, NX) c->state[i] = FIRST_STATE[i];
  status = amend(c, u) | write_future(c, y, disturbance, 1);
  EACH(k, NU) c->u[k] = c->future_u[0][k] = c->future_u[FIRST_MOVE][k];
  EACH(k, NM) EACH(row, MOVES) c->u[MANIPULATED[k]] = c->plan[row][k] = c->previous[k];
#if $is_nonlinear
  memcpy(c->cost_to_go, FIRST_COST, sizeof c->cost_to_go);
  memcpy(c->transposed, FIRST_TRANSPOSED, sizeof c->transposed);
  memcpy(c->pushes, FIRST_PUSHES, sizeof c->pushes);
#endif
  EACH(t, SETTLING_SAMPLES) {
    status |= observe(c, y);
    advance(c);
#if $is_nonlinear
    memcpy(c->last_jacobian, c->jacobian, sizeof c->jacobian);
#endif
    follow_plan(c);
  }
  return status;
}

int ${name}_step(Controller *c, const double *y, const double *setpoint, const double *disturbance,
    int rows, const double *applied, double *u) {
  int status = write_future(c, setpoint, disturbance, rows > 1 ? rows : 1);
  double last_cost = c->cost;
  if (applied) status |= amend(c, applied);
  memmove(c->plan[0], c->plan[MOVES > 1], (MOVES - 1) * sizeof c->plan[0]);
  confine(c, c->plan);
  c->cost = INFINITY;

  if (c->is_observed) advance(c);
  EACH(k, NU) c->u[k] = c->future_u[0][k];
  EACH(k, NM) c->u[MANIPULATED[k]] = c->previous[k];
  status |= observe(c, y);
  c->is_observed = !(status & ${NAME}_FAILED);
  if (c->is_observed && !optimise(c)) status |= ${NAME}_FAILED;

  EACH(k, NM) {
    u[k] = c->previous[k] = c->plan[0][k];
    if (!FIRST_MOVE) c->u[MANIPULATED[k]] = u[k];
  }
  follow_plan(c);
  c->stalled = c->last_stage > OFF_TARGET && c->cost > PROGRESS * last_cost ? 1 + (c->stalled > 0) : 0;
  c->samples++;
  return status;
}

const char *const ${name}_input_names[] = {$input_names};
const char *const ${name}_disturbance_names[] = {$disturbance_names};
const char *const ${name}_output_names[] = {$output_names};
