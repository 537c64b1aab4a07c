"""Tell each kernel where the gate is, whatever kernel manager the deployment uses."""

import inspect
import os
from typing import Any

from jupyter_server.gateway.managers import GatewayMappingKernelManager

from nbgate.core.protocol import SOCKET_VARIABLE, TOKEN_VARIABLE
from nbgate.server.host import Host


def announce(manager: Any, host: Host) -> None:
    if isinstance(manager, GatewayMappingKernelManager):
        return  # Its kernels run on other machines, each with a child gate.
    prepare, interrupt = manager.pre_start_kernel, manager.interrupt_kernel

    def pre_start_kernel(kernel_name: str | None, kwargs: dict[str, Any]) -> Any:
        prepared = _, _, kernel_id = prepare(kernel_name, kwargs)
        # The manager keeps these arguments, so a restarted kernel is told too.
        kwargs["env"] = {
            **(os.environ if kwargs.get("env") is None else kwargs["env"]),
            SOCKET_VARIABLE: str(host.socket),
            TOKEN_VARIABLE: host.socket_server.token(kernel_id),
        }
        return prepared

    def interrupt_kernel(kernel_id: str) -> Any:
        # The signal goes first, or the cell could see a cancelled call and carry on.
        signalled = interrupt(kernel_id)

        async def then_cancel() -> Any:
            outcome = await signalled
            host.gate.interrupt(kernel_id)
            return outcome

        if inspect.isawaitable(signalled):
            return then_cancel()
        host.gate.interrupt(kernel_id)
        return signalled

    manager.pre_start_kernel, manager.interrupt_kernel = pre_start_kernel, interrupt_kernel
