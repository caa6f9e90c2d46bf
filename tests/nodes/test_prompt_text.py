import pytest

from scrubjay.nodes.prompt_text import after_a_result


@pytest.mark.parametrize(
    ("texts", "chinese"),
    [
        (["我的订单 A1003 到哪儿了？"], True),
        (["请帮我退款", "ok", "A1001"], True),
        (["我想买 Pixel Pro"], True),
        (["Who is 陈静 to me?"], False),
        (["What is her name?", "陈静"], False),
        (["注文はどこですか"], False),
        (["请帮我退款", "In English, please"], False),
    ],
)
def test_chinese_is_asked_for_only_where_the_user_surely_writes_it(texts, chinese):
    assert ("中文" in after_a_result([{"role": "user", "content": text} for text in texts])) == chinese
