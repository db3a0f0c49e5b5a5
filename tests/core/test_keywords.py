import numpy as np
import pytest

from dbcluster.core.data.columns import Column
from dbcluster.core.explain import explain
from dbcluster.runtime.lockstep import complete

# Filler words, then the words of each topic.
LANGUAGES = {
    "english": ("the of and to is my with", "invoice refund", "password login", "parcel courier"),
    "german": ("der die und ist mit für", "rechnung gebühr", "paßwort zugang", "paket bote"),
    "russian": ("и в не на что это", "счёт возврат", "пароль вход", "посылка курьер"),
    "hindi": ("का है में की और से", "भुगतान रसीद", "पासवर्ड खाता", "डिलीवरी पार्सल"),
    "arabic": ("في من على أن هذا مع", "فاتورة استرداد", "حساب دخول", "طرد توصيل"),
    "korean": ("그 이 및 또는 저는 있다", "돈 환불", "암호 로그인", "택배 배송"),
}


def run(texts, labels, features=()):
    known = sorted({text for text in texts if text is not None})
    code_of = {text: code for code, text in enumerate(known)}
    codes = np.array([code_of.get(text, np.nan) for text in texts], float)
    column = Column("body", "category", codes, tuple(known))
    return complete(explain(features, [column], np.array(labels, np.int32), seed=0))


def terms(result, label):
    return {keyword.term for keyword in result.keywords if keyword.label == label}


def sentence(rng, filler, own, length=12):
    return " ".join(rng.permutation([*rng.choice(filler.split(), length), *own]))


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_topic_gets_its_own_words_and_no_filler(language):
    rng, (filler, *topics) = np.random.default_rng(0), LANGUAGES[language]
    labels = np.arange(300) % 3
    texts = [sentence(rng, filler, [rng.choice(topics[label].split())]) for label in labels]
    result = run([text.capitalize() + "." for text in texts], labels)
    assert [set(text.split(", ")) for text in result.descriptions] == [
        set(topic.split()) for topic in topics
    ]
    assert result.profiles == ()


def test_a_phrase_stands_for_its_words_and_stops_at_punctuation():
    texts = [f"my credit card for the shop. Stolen {i}" for i in range(40)]
    texts += [f"my parcel for the shop. Late {i}" for i in range(40)]
    result = run(texts, np.arange(80) // 40)
    assert [terms(result, 0), terms(result, 1)] == [{"credit card", "stolen"}, {"parcel", "late"}]


def test_a_keywords_figures_worked_out_on_paper():
    texts = [f"{'crimson' if i < 30 or i >= 95 else 'x'} thing number {i}" for i in range(100)]
    keyword = run(texts, np.arange(100) // 50).keywords[0]
    assert keyword == pytest.approx((0, "body", "crimson", 0.6 * np.log(0.6 / 0.11), 1, 0.6, 30))


def test_words_of_a_few_rows_and_addresses_are_never_kept():
    texts = [f"a note with number {i}" for i in range(200)]
    texts[:2] = ["Zoe Quill, " * 50] * 2
    texts[2:5] = [f"write to zoe@example.com or call 5550123 {i}" for i in range(3)]
    found = terms(run(texts, np.arange(200) >= 5), 0)
    assert "call" in " ".join(found)
    assert not any(word in term for term in found for word in ("zoe", "quill", "555"))


def test_longer_texts_alone_are_not_distinctive():
    rng, labels = np.random.default_rng(0), np.arange(600) % 2
    filler = " ".join(f"word{i}x" for i in range(200))
    result = run([sentence(rng, filler, [], 10 + 30 * label) for label in labels], labels)
    assert not terms(result, 1)
    assert result.descriptions[1] == "no distinctive words"


def test_keywords_follow_what_the_features_say():
    labels = np.arange(60) % 2
    texts = [f"{('cheap', 'deluxe')[label]}, sold in batch {i}" for i, label in enumerate(labels)]
    result = run(texts, labels, [Column("price", "number", labels + 5.0)])
    assert result.descriptions == ("low price; cheap", "high price; deluxe")


@pytest.mark.parametrize("text", [None, "", "!!! ??? ... ---", "1 2 3 4"])
def test_rows_without_words(text):
    texts = [f"{'ab' if i < 20 else 'cd'}, a long enough text {i}" for i in range(40)]
    result = run(texts + [text] * 20, np.arange(60) // 20)
    assert ("ab" in terms(result, 0), "cd" in terms(result, 1)) == (True, True)
    assert not terms(result, 2)
    assert not run([f"{i} {i} {i} {i}" for i in range(40)], np.arange(40) % 2).keywords
