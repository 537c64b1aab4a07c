"""The model that reviews calls in auto mode. This package does not use the store or the card."""

from nbgate.reviewer.commands import ReviewerCommands
from nbgate.reviewer.review_input import ReviewInput
from nbgate.reviewer.review_loop import ReviewLoop
from nbgate.reviewer.setup import NoReview, Setup

__all__ = ["NoReview", "ReviewInput", "ReviewLoop", "ReviewerCommands", "Setup"]
