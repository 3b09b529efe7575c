import cattrs
import pytest

from grl_framework.screening.artifact.model_card import CardDataset, ModelCard
from grl_framework.screening.stored_fields import from_stored_dict, to_stored_dict


def test_stored_dict_uses_the_released_keys():
    card = ModelCard(datasets=(CardDataset("portraits", "training", 3),), limitations=("small",))
    stored = to_stored_dict(card)
    assert (stored["data_sets"][0]["photos"], list(stored["limits"])) == (3, ["small"])
    assert from_stored_dict(stored, ModelCard) == card


def test_from_stored_dict_refuses_an_unknown_key():
    with pytest.raises(cattrs.BaseValidationError):
        from_stored_dict({"limitations": ["would be dropped"]}, ModelCard)
