"""The server's own words follow the user's language by one rule, in notices and in the text protocols."""

import pytest

from scrubjay.runtime.client_history import History, Said
from scrubjay.runtime.server_messages import notice
from scrubjay.server.protocols.approval_text import Wording


@pytest.mark.parametrize(
    ("texts", "chinese"),
    [
        (["请退款", "A1001"], True),
        (["请退款", "ok", "👍"], True),
        (["Please refund my order", "退款"], True),
        (["请退款", "In English, please", "ok"], False),
        (["Refund"], False),
        (["Please send it to 陈静"], False),
        (["我要 cancel my order"], True),
        (["注文を返金してください"], False),
    ],
)
def test_a_short_answer_does_not_change_the_language(texts, chinese):
    conversation = [{"role": "user", "content": text} for text in texts] + [{"role": "tool", "content": "已发货"}]
    assert notice("stopped", "m", conversation)["content"].isascii() != chinese
    assert Wording(History([Said("user", text) for text in texts]))["needed"].isascii() != chinese
