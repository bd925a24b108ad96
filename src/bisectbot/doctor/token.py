"""Whether the token can do what the bot and the watch do. It only reads."""

from ..errors import BisectbotError
from ..github import auth
from ..github.client import Client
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
    scopes = client.api.send("GET", f"{root}/issues", query={"per_page": "1"}).headers.get("x-oauth-scopes")
    if scopes is not None and not {"repo", "public_repo"} & set(scopes.replace(",", " ").split()):
        return Diagnosis(
            _NAME, "broken", f"its scopes ({scopes or 'none'}) can't write comments", "Add the `repo` scope."
        )
    # The bot asks this of everyone who gives it a command.
    client.can_write(client.login or client.repository.partition("/")[0])
    untried = "; GitHub doesn't say whether it may write" if scopes is None else ", and may write comments"
    return Diagnosis(_NAME, "ok", f"it reads the issues and permissions of {client.repository}{untried}")
