from grl_framework.plugin import Kind
from grl_framework.plugin.contracts import check_component
from grl_framework.plugin.discovery import discover


def test_cosine_loss_satisfies_contract():
    check_component(discover().get(Kind.CONSISTENCY_LOSS, "cosine"))
