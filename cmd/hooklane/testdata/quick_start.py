"""The README's quick start, with the client that openapi-python-client generates."""

import os

from hooklane_client import AuthenticatedClient
from hooklane_client.api.endpoints import create_endpoint, list_endpoints
from hooklane_client.api.events import publish_event
from hooklane_client.models import EndpointChange, Envelope, ListEndpointsStatus


def main() -> None:
    client = AuthenticatedClient(os.environ["API"], token=os.environ["KEY"], headers={"Hooklane-Tenant": "python"})
    wanted = EndpointChange(url=os.environ["URL"], events=["order.*"], secret=os.environ["SECRET"])
    endpoint = create_endpoint.sync(client=client, body=wanted)
    enabled = list_endpoints.sync(client=client, status=ListEndpointsStatus.ENABLED)
    assert [e.id for e in enabled.data] == [endpoint.id]
    print(endpoint.status)
    print(publish_event.sync(client=client, body=Envelope(type_="order.paid", data={"order": "A-17"})).id)
    print(create_endpoint.sync(client=client, body=EndpointChange(url="https://10.0.0.8/")).error.code)


main()
