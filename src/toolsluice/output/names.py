"""Which names of keys, variables and options say that their value is a credential."""

_SEPARATORS = str.maketrans("", "", "_-. ")

_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "passwordhash", "pwd"),
    *("dbpass", "smtppass", "mailpass", "userpass", "adminpass", "rootpass", "redispass", "sshpass"),
    *("secret", "secretstring", "secretvalue", "credential", "credentials", "authorization", "cookie"),
    *("apikey", "apikeys", "accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey"),
    *("masterkey", "accountkey", "authkey", "appkey", "sessionkey", "subscriptionkey", "servicerolekey"),
    *("secretkeybase", "clientkeydata", "toolsluicekey", "token"),
    *("密码", "密碼", "密钥", "密鑰", "私钥", "口令", "令牌"),
)

# Places in a list, and pieces of text.
_OTHER_TOKENS = tuple(
    f"{word}token"
    for words in (
        ("page", "paging", "pagination", "next", "prev", "previous", "continuation", "cursor", "sync"),
        ("resume", "progress", "idempotency", "cancel", "cancellation", "max", "first", "last", "stop"),
        ("eos", "bos", "pad", "unk", "sep", "cls", "mask", "unexpected"),
    )
    for word in words
)
_LONGEST = 200


def names_credential(name: str) -> bool:
    """Only the end counts: `db_password` holds a password, `password_policy` does not."""
    if name in ("PWD", "OLDPWD"):  # the shell's working directory
        return False
    plain = name[-_LONGEST:].lower().translate(_SEPARATORS).rstrip("0123456789")
    return (plain.endswith(_ENDINGS) and not plain.endswith(_OTHER_TOKENS)) or name.endswith("_PASS")
