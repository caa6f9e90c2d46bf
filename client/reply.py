"""A run's events, and what they add up to."""

from ..infra.reply import Action, Approval, Decision, Event, Reply

__all__ = ["Action", "Approval", "Decision", "Event", "Reply"]
