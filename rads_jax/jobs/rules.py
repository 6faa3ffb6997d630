"""The rule that turns an image's saved answers into a decision, with no inference."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rads_jax.errors import UsageError
from rads_jax.runtime import shipped
from rads_jax.runtime.policy_files import Policy
from rads_jax.smoothing.decisions import Outcome, reaches
from rads_jax.smoothing.scores import check_score
from rads_jax.style.views import check_share

NOT_CALIBRATED = "The threshold is not calibrated: an accepted label can be wrong."


class Rule(NamedTuple):
    """Accepts an image whose `score` reaches `threshold`, as `decide_by` does on a device."""

    score: str
    threshold: float

    def apply(self, facts: Mapping[str, Any], unknown: str | None) -> dict[str, Any]:
        """The decision from an image's `answers`, `votes` and `blank`.

        `unknown` is an open-set model's last class.
        """
        label, value = (facts["answers"][self.score][key] for key in ("label", "score"))
        agreeing, total = facts["votes"].get(label, 0), sum(facts["votes"].values())
        outcome, reason = Outcome.ABSTAIN, ""
        if facts["blank"]:
            reason = "the picture is blank"
        elif not reaches(self.score, np.float32(value), self.threshold):
            reason = f"{agreeing} of {total} votes agree"
            if self.score == "agreement":
                reason = f"only {reason}"
            else:
                reason = f"the {self.score} score is below the threshold" + f"; {reason}" * bool(
                    total
                )
        elif label == unknown:
            outcome, reason = Outcome.UNKNOWN, "it is of no class that the model knows"
        else:
            outcome = Outcome.ACCEPT
        share = agreeing / total if total else None
        return {
            "decision": str(outcome),
            "label": label,
            "agreement": share,
            "score": value,
            "reason": reason,
        }

    def record(self) -> dict[str, Any]:
        """As an output folder's settings."""
        return {"min_agreement": self.threshold} if self.score == "agreement" else self._asdict()


DEFAULT_RULE = Rule(shipped.DEFAULT_SCORE, shipped.DEFAULT_THRESHOLD)


def resolve_rule(
    min_agreement: float | None,
    score: str | None,
    threshold: float | None,
    policy: Policy | None = None,
    default: Rule = DEFAULT_RULE,
) -> Rule:
    """The rule that these options of `Gate` come to."""
    if policy:
        if (min_agreement, score, threshold) != (None, None, None):
            raise UsageError("A policy has its own score and threshold. Give it, or give those.")
        return Rule(policy.score, policy.threshold)
    if min_agreement is not None:
        if score is not None or threshold is not None:
            raise UsageError(
                "min_agreement (--min-agreement) is the score agreement with that threshold. "
                "Give it alone, or give score and threshold."
            )
        check_share("min_agreement", min_agreement)
        return Rule("agreement", min_agreement)
    score = default.score if score is None else score
    threshold = default.threshold if threshold is None else threshold
    check_score(score)
    check_share("threshold", threshold)
    return Rule(score, threshold)


def promise(policy: Policy | None) -> str:
    """What may be said of the accepted images."""
    return policy.promise if policy else NOT_CALIBRATED
