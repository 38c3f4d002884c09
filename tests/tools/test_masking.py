import pytest

from toolstate.tools.masking import masked

HIDDEN = {
    "no route to postgresql://app:s3cret@db:5432/shop.": "no route to postgresql://***@db:5432/shop.",
    "redis://:s3cret@cache/0": "redis://***@cache/0",
    "mysql+pymysql://app:p@s/s#1?@db/shop": "mysql+pymysql://***@db/shop",
    "postgres://app:12/34@db/shop": "postgres://***@db/shop",
    "https://ghp_token@github.com/a/b": "https://***@github.com/a/b",
    "postgres://app:s3cr...": "postgres://***",
    r'{"a":"amqp:\/\/u:p@mq","b":"ftp://u:p@files"}': r'{"a":"amqp:\/\/***@mq","b":"ftp://***@files"}',
    "for url 'https://api.test/v1?appid=s3cret&q=Paris'": "for url 'https://api.test/v1?appid=***&q=***'",
    "https://api.test/v1?token=s3cret&q=1": "https://api.test/v1?token=***&q=***",
    "with url: /v1/pay?k=s3cret (Caused by X)": "with url: /v1/pay?k=*** (Caused by X)",
    "https://app.test/cb#access_token=s3cret": "https://app.test/cb#access_token=***",
    "https://app.test/mcp?s3cret": "https://app.test/mcp?***",
    "https://hooks.test/services/T01/a8Kd93LmQp02Zx7Vb61Nc5Rt": "https://hooks.test/services/T01/***",
    "host=db password=s3cret user=app": "host=db password=*** user=app",
    r"host=db password = 'it\'s a secret' user=app": "host=db password = *** user=app",
    "bad dsn 'host=db password=s3cret'": "bad dsn 'host=db password=***'",
    "Server=db;PWD={a;b}}c};UID=app": "Server=db;PWD=***;UID=app",
    "Server=db;Password=two words;User Id=app": "Server=db;Password=***;User Id=app",
    "AccountName=a;AccountKey=c2Vj/cmV0==;Suffix=net": "AccountName=a;AccountKey=***;Suffix=net",
    "jdbc:sqlserver://db:1433;user=app;password=s3cret": "jdbc:sqlserver://db:1433;user=app;password=***",
    "jdbc:sqlserver://db:1433;password=s3@cret": "jdbc:sqlserver://db:1433;password=***",
    "dial app:s3cret@tcp(db:3306)/shop": "dial ***@tcp(db:3306)/shop",
    "connect scott/tiger@db:1521/orcl": "connect ***@db:1521/orcl",
}


@pytest.mark.parametrize("text", HIDDEN)
def test_a_secret_is_hidden_and_the_text_around_it_is_kept(text):
    assert masked(text) == HIDDEN[text]
    assert masked(HIDDEN[text]) == HIDDEN[text]


@pytest.mark.parametrize(
    "text",
    [
        "Is http://localhost:8080/@ada/orders/1042 up? Write to mailto:ada@example.com.",
        "'http://[::1]:11434', http://localhost:8080.",
        "https://shop.test/orders/123e4567-e89b-12d3-a456-426614174000/2024-annual-report-final",
        "The password is wrong: sorted(rows, key=len) == [], max_tokens=5",
        "sqlite:///data/shop.db",
    ],
)
def test_a_text_with_no_secret_is_unchanged(text):
    assert masked(text) == text
