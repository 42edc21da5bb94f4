"""The base of every family of parametric models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self

from priorid.blas import one_blas_thread
from priorid.data import Channels, Data
from priorid.data.dataset import require_data
from priorid.errors import SettingError
from priorid.pem.disturbance.fits import estimated
from priorid.pem.estimable import M
from priorid.pem.losses.base import Horizon
from priorid.pem.options import LossOption, NoiseOption, Options, StartOption
from priorid.pem.priors.base import Prior, WeightedPrior, as_priors, call_text
from priorid.pem.search_space import Candidate, Hints

# Samples. On fewer, those threads gain little, and lose several times over if a core is busy.
_WORTH_BLAS_THREADS = 20_000

NAMED: dict[str, type["Structure[Any]"]] = {}
"""The families that were declared with a ``name``, which is what ``--model`` takes."""


class Flag(NamedTuple):
    """A field of a structure that the command line can set, as ``--field``.

    A ``bool`` is a switch, which is ``--no-field`` if the field is true by default. ``default``
    is for a field that has none of its own. The lags na, nb, nf and nk need no ``help``.
    """

    field: str
    help: str = ""
    type: Any = int
    default: Any = None


@dataclass(frozen=True)
class Structure(ABC, Generic[M]):
    """The settings of a model family. ``fit`` turns them and data into a model.

    A new family is one file with two classes.

    **The structure** holds the user's settings and supplies :meth:`start`, which returns a model
    with a first theta and with everything settled that the optimiser leaves alone. Declared as
    ``class Mine(Structure, name="mine")`` it is also ``--model mine``, with its ``flags``.
    ``identify(families=[Mine])`` tries its :meth:`search_space`.

    **The model** is a frozen, storable ``ParametricModel``. Beside what any ``Model`` supplies:

    ``theta``
        What the optimiser moves. Scale it so that its entries are of order one whatever the
        data's units: damping and ``Ridge`` act on it as it is. The optimiser makes a copy of the
        model for each trial, so keep ``__post_init__`` and ``dynamics()`` cheap.
    ``dynamics()``
        Given a Jacobian with ``theta.size`` further columns, the step fills them with
        d(next state, y) / dtheta. It takes u and gives y in the user's units. Sensitivities of
        runs, and the priors on behaviour, are built on this alone.
    ``parameter_map()``, ``title``
        The parameters' names and values in the user's units, an affine function of theta. The
        priors on parameters, and the standard errors, are built on this alone.
    ``symbolic_step()``, ``symbolic_correction()``
        The same step and correction in the expressions of ``priorid.symbolic``. Every export is
        built on these alone. A ``NarxModel`` needs only ``symbolic_features()``.

    Optional, each described in ``Estimable``: ``is_linear``, ``penalised``, ``least_ridge``,
    ``state_scale``, ``linear_part()``, ``restarted()``, ``starting_states()``,
    ``corrected_step()``, ``for_horizon()``, ``own_constraints()``, ``in_usual_form()`` and
    ``finished()``. Disturbance models, the robust loss and draws need nothing more. A nonlinear
    model passes its step, or the ``continued_part()`` of it, through its ``continuations``.

    **Horizons.** Where ``has_hidden_state`` is true, as it is for a model without finite memory,
    initial states are estimated along with theta: one for each experiment with
    ``horizon="simulation"``, and one for each segment of k samples with ``horizon=k`` (multiple
    shooting). ``horizon=1`` runs ``corrected_step()``, the innovation form. If the first model's
    runs are worse than the mean output, shorter horizons are fitted first.
    """

    default_horizon: ClassVar[Horizon] = 1
    flags: ClassVar[tuple[Flag, ...]] = ()
    smoothness: ClassVar[type[WeightedPrior] | None] = None
    """What ``--smooth`` penalises, if not the curvature of the model's surface."""
    is_linear: ClassVar[bool] = False
    start_cost: ClassVar[int] = 8
    """The work of :meth:`start`, in iterations of the optimiser."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name is not None:
            NAMED[name] = cls

    @abstractmethod
    def start(self, data: Data, channels: Channels) -> M:
        """The model that the optimiser starts from."""

    def completed(self, priors: tuple[Prior, ...]) -> tuple[Prior, ...]:
        """The user's priors, with any that belong to the structure itself."""
        return priors

    def other_starts(self, data: Data, channels: Channels) -> list[M]:
        """Further first models for a fit with a disturbance model. They allow for feedback."""
        return []

    def default_noise(self) -> NoiseOption:
        """The disturbance model of a fit that is told none. A free run's is left to the data."""
        return "auto" if self.default_horizon == "simulation" else None

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        """The candidates that ``identify`` may try, by name, with the most promising first."""
        return {"default": Candidate(cls._searched())}

    @classmethod
    def _searched(cls, *settings: Any) -> Self:
        """The structure with these settings, for a search space that knows no others."""
        try:
            return cls(*settings)
        except TypeError:
            raise SettingError(
                f"{cls.__name__} has settings without defaults, and declares no search space. "
                f"Put {cls.__name__}(...) itself among the families."
            ) from None

    def larger(self, candidate: Candidate) -> Candidate | None:
        """What the search tries next, if ``candidate``, which has this structure, does well."""
        return None

    def search_start(self, data: Data, channels: Channels, horizon: Horizon, base: Any) -> M:
        """The search's :meth:`start`. ``base`` is None, or the fit of the candidate's base."""
        return self.start(data, channels)

    def fit(
        self,
        data: Data,
        priors: Sequence[Prior] = (),
        *,
        horizon: Horizon | None = None,
        max_iterations: int | None = None,
        noise: NoiseOption | Literal["default"] = "default",
        loss: LossOption | None = None,
        start: StartOption = "auto",
    ) -> M:
        """Estimate a model: minimise the mean loss plus the penalties, subject to the constraints.

        Parameters
        ----------
        data : Data
            One or several experiments. Missing values are skipped.
        priors : list, optional
            Penalties and constraints. FPECR chooses the weights that are left open.
        horizon : int or "simulation", optional
            1 for one-step errors, k for the errors of runs of up to k steps, or ``"simulation"``
            for those of a free run. NARX structures default to 1. Given a horizon, the data chooses
            neither a disturbance model nor the loss.
        max_iterations : int, optional
            A bound on the optimiser's steps in each stage. ``model.report.converged`` tells whether
            they sufficed.
        noise : Noise, None or "auto", optional
            The disturbance model, or ``"auto"`` for the data's choice. That is the default but for
            NARX structures, which have none.
        loss : {"squared", "robust", "auto"}, optional
            The data chooses by default where it does for ``noise``. The robust loss takes outliers
            and frozen readings for missing, and the errors for those of Student's t with four
            degrees of freedom.
        start : {"auto", "steady", "free"}, default "auto"
            Whether each experiment begins at rest, or from a hidden state that is estimated.

        Returns
        -------
        Model
            It also has ``parameters`` and ``standard_errors`` by name, ``covariance``,
            ``criteria``, ``report``, ``refit(data)``, and the fitted ``disturbance``.

        References
        ----------
        T. A. Johansen, "Constrained and regularized system identification", 1998.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
        >>> model = pid.ARX(1, 1).fit(data, [pid.Stable()], horizon="simulation")
        >>> round(model.parameters["y(t-1)"], 2)
        0.8
        """
        options = Options.of(self, horizon, max_iterations, noise, loss, start)
        with one_blas_thread() if len(require_data(data)) < _WORTH_BLAS_THREADS else nullcontext():
            return self.estimated(data, self.completed(as_priors(priors)), options)

    def estimated(self, data: Data, priors: tuple[Prior, ...], options: Options) -> M:
        """The work of :meth:`fit`, once its arguments are checked."""
        return estimated(self.start, self.other_starts, data, priors, options)

    def __str__(self) -> str:
        return call_text(self)
