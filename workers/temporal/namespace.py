"""Making Temporal's namespace ready for Pawl."""

import contextlib
import logging
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.namespace.v1 import NamespaceConfig
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from pawl.base.errors import NotReady
from workflows.search import KEYS

log = logging.getLogger(__name__)

RETENTION = timedelta(days=30)
LOOK_TIMEOUT = timedelta(seconds=5)
KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD


async def prepare_namespace(client: Client, *, embedded: bool) -> None:
    try:
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), retry=True
        )
        if embedded:
            # The dev server would forget a finished change after a day.
            config = NamespaceConfig()
            config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
            request = UpdateNamespaceRequest(namespace=client.namespace, config=config)
            await client.workflow_service.update_namespace(request, retry=True)
    except RPCError as error:
        raise NotReady(f"Temporal refused the namespace: {error} Check `temporal.namespace`.") from error


async def add_search_attributes(client: Client) -> bool:
    """Add Pawl's search attributes, and say if that worked. A shared cluster may refuse; Pawl works without."""
    operator, namespace = client.operator_service, client.namespace
    try:
        listed = await operator.list_search_attributes(
            ListSearchAttributesRequest(namespace=namespace), retry=True
        )
        known = listed.custom_attributes
        if missing := {key.name: KEYWORD for key in KEYS if key.name not in known}:
            request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
            await operator.add_search_attributes(request, retry=True)
    except RPCError as error:
        log.warning("Changes will have no search attributes, as Temporal refused them: %s", error)
        return False
    return all(known[key.name] == KEYWORD for key in KEYS if key.name in known)


async def keep_search_attributes(client: Client, *, embedded: bool) -> None:
    """Add the search attributes again if Temporal has lost its data, since no change could go on otherwise."""
    with contextlib.suppress(RPCError, NotReady):
        request = ListSearchAttributesRequest(namespace=client.namespace)
        listed = await client.operator_service.list_search_attributes(request, timeout=LOOK_TIMEOUT)
        if any(key.name not in listed.custom_attributes for key in KEYS):
            await prepare_namespace(client, embedded=embedded)
            await add_search_attributes(client)
