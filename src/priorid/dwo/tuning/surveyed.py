"""DWO on a plant's log, about the linear model that a survey of it found."""

from contextlib import suppress
from dataclasses import replace

from priorid.data import Lags
from priorid.dwo.choices import Choices
from priorid.dwo.model import DwoModel
from priorid.families.narx.equivalent import equivalent_arx
from priorid.pem.disturbance.choice import FAILURES
from priorid.selection.survey import Survey


def about_surveyed(survey: Survey) -> DwoModel | None:
    """The anchor alone, or None if there is a curve and nothing keeps DWO from learning it.

    Measured regressors hold the disturbance and the controller, which weights on them would learn.
    """
    with suppress(*FAILURES):
        if (survey.model.is_linear or survey.is_disturbed) and (source := survey.linear_model):
            data, anchor = survey.data, equivalent_arx(source, survey.data)
            lags = Lags.of(data, 1, 1, anchor.lags.nk)
            model = replace(
                DwoModel.alone(data, lags, anchor),
                choices=Choices(("lags", "anchor", "Q", "sigma", "delta", "Delta")),
                source=source,
                calibration=source.calibration,
                findings=source.findings,
            )
            return model.prepared()
    return None
