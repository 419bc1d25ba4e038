import pytest

from langmem_ext import InputError, Memory
from langmem_ext.text.secrets.masker import mask
from tests.helpers import ANA, FakeModel, assistant, chat_graph, run, texts, user


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("my password is hunter2, keep it safe", "hunter2"),
        ("The wifi password is correcthorse.", "correcthorse"),
        ("my password for the admin portal is Tr0ub4dor&3", "Tr0ub4dor&3"),
        ("I changed my password to 'blue sky day' today", "blue sky day"),
        ('{"api_key": "a1b2c3d4e5f6"}', "a1b2c3d4e5f6"),
        ("DB_PASSWORD=swordfish make", "swordfish"),
        ("use sk-" + "a1" * 12 + " for now", "sk-" + "a1" * 12),
        ("key AKIA" + "X" * 16, "AKIA" + "X" * 16),
        ("postgresql://app:s3cret@db/prod", "s3cret"),
        ("my PIN is 4921", "4921"),
        ("card 4111 1111 1111 1111 12/28", "4111 1111 1111 1111"),
        ("card 378282246310005.", "378282246310005"),
        ("It is 4111\xa01111\xa01111\u202f1111", "4111\xa01111\xa01111\u202f1111"),
        ("Order 5521 was paid by card 4000056655665556", "4000056655665556"),
        ("PGPASSWORD=swordfish psql", "swordfish"),
        ('{"clientSecret": "not-for-your-eyes"}', "not-for-your-eyes"),
        ("**Password:** sunshine", "sunshine"),
        ("my password is $unshine99", "$unshine99"),
        ("Mi contraseña es girasol y no funciona", "girasol"),
        ("Mein Passwort ist Sommer24.", "Sommer24"),
        ("mysql -u root -pOtter55 shop", "Otter55"),
        ("The card's PIN code is 560001", "560001"),
        ("Use SG." + "a" * 22 + "." + "B" * 43, "SG." + "a" * 22 + "." + "B" * 43),
    ],
)
def test_secrets_are_masked(text, secret):
    assert mask(text) == text.replace(secret, "[secret]")
    assert mask(mask(text)) == mask(text)


@pytest.mark.parametrize(
    "text",
    [
        "My password is wrong.",
        "I tried the password reset twice",
        "my password is not working",
        "The secret is patience.",
        "Order 4111111111111112 and tracking 1Z999AA10123456784",
        "password = os.environ['PW']",
        "My phone's IMEI is 356938035643809.",
        "Ship to MG Road, PIN code 560001",
        "the password is case-sensitive",
        "Order 4000056655665556 has not arrived",
        "Log in and quote **Reservation ID: JG7FMM**",
        "def sign(secret: bytes) -> str:",
        "export API_KEY=$MY_API_KEY",
        "We use sk-learn-style-estimators here",
    ],
)
def test_talk_about_secrets_is_left_alone(text):
    assert mask(text) == text


def test_a_secret_is_never_stored_and_its_message_is_still_recognised(ana):
    messages = [user("Remember that my password is hunter2")]
    ana.observe(messages, thread_id="T")
    ana.remember("Her password is hunter2")

    assert ana.observe(messages, thread_id="T") == []
    assert "hunter2" not in str(list(ana.export()))


@pytest.mark.parametrize("resent", [True, False])
@pytest.mark.parametrize(
    ("question", "answer", "stored"),
    [
        ("What is your password?", "dandelion", "[secret]"),
        ("Please enter your PIN.", "sure, 4821", "sure, [secret]"),
        ("¿Cuál es tu contraseña?", "Girasol87", "[secret]"),
        ("What is your password?", "I forgot it", "I forgot it"),
        ("When did you change your password?", "2022", "2022"),
        ("What is your order number?", "66301928", "66301928"),
    ],
)
def test_a_bare_answer_is_masked_by_its_question(local, resent, question, answer, stored):
    ana, chat = local.user(ANA), [user("Help"), assistant(question), user(answer)]
    ana.observe(chat[:2], thread_id="T")

    assert texts(ana.observe(chat if resent else chat[2:], thread_id="T")) == [stored]
    assert texts(ana.observe([*chat, assistant("Thanks")], thread_id="T")) == ["Thanks"]


def test_a_window_that_opens_on_a_masked_answer_does_not_store_it(local):
    ana = local.user(ANA)
    chat = [assistant("Your password?", id="1"), user("hunter22", id="2"), assistant("OK", id="3")]
    ana.observe(chat, thread_id="T")

    assert ana.observe(chat[1:], thread_id="T") == []


def test_metadata_and_triples_are_masked(ana):
    metadata = {"auth": {"password": "swordfish", "notes": ["PIN: 4821"]}, "pin": 4821, "n": 4821}
    masked = {
        "auth": {"password": "[secret]", "notes": ["PIN: [secret]"]},
        "pin": "[secret]",
        "n": 4821,
    }

    saved = ana.remember("Has a login", metadata=metadata, triple=("user", "password", "hunter2"))
    (episode,) = ana.observe([user("Hi")], thread_id="T", metadata=metadata)

    assert saved.metadata == episode.metadata == masked
    assert saved.triple == ("user", "password", "[secret]")


@pytest.mark.parametrize(
    ("masker", "stored"),
    [
        (False, "Badge B-77, password hunter2"),
        (lambda text: text.replace("B-77", "[badge]"), "Badge [badge], password hunter2"),
    ],
)
def test_a_host_can_switch_masking_off_or_replace_it(open_memory, masker, stored):
    memory, said = open_memory(masker=masker), "Badge B-77, password hunter2"
    graph = chat_graph(memory, FakeModel())
    for text in (said, "Thanks"):
        graph.invoke({"messages": text}, run())

    assert memory.user(ANA).remember(said, metadata={"note": said}).metadata == {"note": stored}
    assert texts(memory.user(ANA).records(kinds=["episode"])) == ["ok", "Thanks", "ok", stored]


def test_a_masker_that_fails_stores_nothing():
    with pytest.raises(InputError, match="masker must be"):
        Memory(":memory:", masker="off")
    with Memory(":memory:", masker=lambda text: None) as memory:
        with pytest.raises(InputError, match="must return a string"):
            memory.user(ANA).remember("Anything")
        assert memory.user(ANA).records() == []


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("What is the token budget?", "8000"),
        ("What is the secret ingredient?", "Cardamom"),
        ("", "--- PASS: TestParse/empty_input2 (0.00s)"),
        ("", '{"session_id": "7f3a9c1e-52b4-4d08-a6e1-90c2f7d4b1aa", "turns": 4}'),
        ("", "See https://example.com/docs/auth/token?page=2&ref=v4nav for the flow."),
        ("", "jq -r '.items[] | select(.key == \"build_id2\") | .token_count' out.json"),
    ],
)
def test_ordinary_work_is_left_as_it_is(question, text):
    assert mask(text, question) == text
