"""The model that answers auto mode's easy questions. It knows nothing of the store or the card."""

from nbgate.reviewer.commands import ReviewerCommands
from nbgate.reviewer.review_input import ReviewInput
from nbgate.reviewer.review_loop import ReviewLoop
from nbgate.reviewer.setup import NoReview, Setup

__all__ = ["NoReview", "ReviewInput", "ReviewLoop", "ReviewerCommands", "Setup"]
