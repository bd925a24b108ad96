"""Whether the token can do what the bot and the watch do. It changes nothing on GitHub."""

from ...errors import BisectbotError
from ...github import auth
from ...github.api import Refused
from ...github.client import Client
from .diagnosis import Diagnosis

_NAME = "token"
_GRANT = "Give it Issues (read and write), and Contents, Pull requests and Metadata (read)."


def examine_token(repository: str | None) -> Diagnosis:
    try:
        if not auth.token() and not auth.app():
            detail = "there is none; only the bot, `watch --github` and `--post` need one"
            return Diagnosis(_NAME, "limited", detail, "Set GITHUB_TOKEN, or GITHUB_APP_ID and GITHUB_APP_KEY_FILE.")
        if not repository:
            return Diagnosis(
                _NAME, "limited", "there is one, but no repository to try it on", "Add --github OWNER/REPO."
            )
        return _tried_on(Client(repository))
    except BisectbotError as error:
        return Diagnosis(_NAME, "broken", str(error), f"Check the token, the name and GITHUB_API_URL. {_GRANT}")


def _tried_on(client: Client) -> Diagnosis:
    details, root = client.details(), f"/repos/{client.repository}"
    if details.get("has_issues") is False:
        return Diagnosis(_NAME, "broken", f"{client.repository} has no issues", "Switch them on in its settings.")
    if details.get("archived"):
        return Diagnosis(_NAME, "broken", f"{client.repository} is archived, so it takes no comments", "Unarchive it.")
    scopes = client.api.send("GET", f"{root}/issues", params={"per_page": "1"}).headers.get("x-oauth-scopes")
    if scopes is not None and not {"repo", "public_repo"} & set(scopes.replace(",", " ").split()):
        return Diagnosis(
            _NAME, "broken", f"its scopes ({scopes or 'none'}) can't write comments", "Add the `repo` scope."
        )
    # The bot asks this of everyone who gives it a command.
    client.can_write(client.login or client.repository.partition("/")[0])
    try:
        # GitHub doesn't list a token's permissions. An issue with no title can't be made, and tests the right to write.
        client.api.call("POST", f"{root}/issues", {})
    except Refused as error:
        if error.status != 422:
            return Diagnosis(_NAME, "broken", f"it can't post replies. {error}", _GRANT)
    return Diagnosis(_NAME, "ok", f"it reads and writes the issues of {client.repository}, and reads its permissions")
