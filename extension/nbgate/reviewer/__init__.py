"""The model that answers auto mode's easy questions. It knows nothing of the store or the card."""

from nbgate.reviewer.commands import Commands
from nbgate.reviewer.consultation import Consultation
from nbgate.reviewer.dossier import Dossier
from nbgate.reviewer.setup import NoReview, Setup

__all__ = ["Commands", "Consultation", "Dossier", "NoReview", "Setup"]
