// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: holder DEVICE:PORT
 * Holds connected QPs on a port, and prints "ready". After SIGUSR1, which says that the card has
 * been taken away, it checks that it was told, and that it gets errors and no crash.
 */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "endpoint.h"

static struct port port_named(char *name)
{
	struct ibv_device **device = ibv_get_device_list(NULL);
	char *number = name;

	strsep(&number, ":");
	require(device && number);
	while (*device && strcmp((*device)->name, name))
		device++;
	require(*device);
	return (struct port){ *device, atoi(number) };
}

int main(int argc, char **argv)
{
	struct ibv_send_wr write = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.num_sge = 1,
	};
	struct ibv_port_attr port;
	struct connection link;
	struct ibv_sge source;
	struct route route;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	require_equal(argc, 2);
	route.from = route.to = port_named(argv[1]);
	link = connection_open(&route, (struct endpoint_options){ IBV_QPT_RC, .srq = true });
	source = piece(link.from, 0, MEMORY_BYTES);
	write.sg_list = &source;
	write.wr.rdma.remote_addr = (uintptr_t)link.to->memory;
	write.wr.rdma.rkey = link.to->mr->rkey;
	post_send(link.from, &write);
	require_completion(link.from, 0, IBV_WC_SUCCESS);
	memcpy(link.to->expected, link.from->expected, MEMORY_BYTES);
	puts("ready");
	fflush(stdout);

	require_equal(sigwaitinfo(&signals, NULL), SIGUSR1);
	require_event(link.from, IBV_EVENT_DEVICE_FATAL);
	require(ibv_query_port(link.from->context, link.from->port.number, &port));
	require(!ibv_alloc_pd(link.from->context));

	/* The doorbell page is gone; ringing it must neither fault nor move data. */
	memset(link.from->memory, 0, MEMORY_BYTES);
	post_send(link.from, &write);
	usleep(100000);
	verify_memory(link.to);
	return 0;
}
