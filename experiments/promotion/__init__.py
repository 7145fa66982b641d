"""Decides whether a trained policy is fit to run with less supervision."""

from govgym.experiments.promotion.imprint import PromotionSettings
from govgym.experiments.promotion.procedure import Lift, Promotion, promote

__all__ = ["Lift", "Promotion", "PromotionSettings", "promote"]
