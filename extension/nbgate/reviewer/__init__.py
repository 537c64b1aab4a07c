"""The model that answers auto mode's easy questions. It knows nothing of the store or the card."""

from nbgate.reviewer.commands import Commands
from nbgate.reviewer.review_input import Dossier
from nbgate.reviewer.review_loop import Consultation
from nbgate.reviewer.setup import NoReview, Setup

__all__ = ["Commands", "Consultation", "Dossier", "NoReview", "Setup"]
