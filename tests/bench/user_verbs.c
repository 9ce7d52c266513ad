// SPDX-License-Identifier: GPL-2.0
/* What only a process can ask of a driver. guest/steps.sh runs this, one case at a time. */

#include <infiniband/mad.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "endpoint.h"

#define PAGE_BYTES 4096
#define PIECE_BYTES (4 << 20)
#define REGION_BYTES (1UL << 30)
#define ROUNDS 50

static void order_meter(const struct route *route, const char *order, const char *argument)
{
	FILE *run = fopen("/sys/kernel/debug/verbs_bench/run", "w");
	const char *device = route->from.device->name;

	require(run);
	fprintf(run, "%s %s:1 %s:1 %s", order, device, device, argument);
	require_equal(fclose(run), 0);
}

static void note_commands(const char *label, int calls)
{
	char command[256];

	snprintf(command, sizeof(command), "note-commands '%s' %d", label, calls);
	require_equal(system(command), 0);
}

static void begin(const struct route *route, const char *label)
{
	note_commands(label, 0);
	order_meter(route, "begin", label);
}

static void end(const struct route *route, const char *label, int calls)
{
	char count[16];

	snprintf(count, sizeof(count), "%d", calls);
	order_meter(route, "end", count);
	note_commands(label, calls);
}

/*
 * Maps the same few pages again and again, which to a driver is a region like any other and
 * spares the emulator from clearing a gigabyte. No small page lies next to its neighbour, as on a
 * machine that has been up for a while.
 */
static uint8_t *map_region(int flags)
{
	uint8_t *room = mmap(NULL, REGION_BYTES + PIECE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0);
	uint8_t *region = room + -(uintptr_t)room % PIECE_BYTES;
	int file = memfd_create("region", flags);

	require(room != MAP_FAILED && file >= 0);
	require_equal(ftruncate(file, PIECE_BYTES), 0);
	for (size_t offset = 0; offset < REGION_BYTES; offset += PIECE_BYTES) {
		require(mmap(region + offset, PIECE_BYTES, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_FIXED | (offset ? MAP_POPULATE : 0), file, 0) != MAP_FAILED);
		for (size_t page = 0; !offset && page < PIECE_BYTES / PAGE_BYTES; page++)
			memset(region + page * 37 * PAGE_BYTES % PIECE_BYTES, page, PAGE_BYTES);
	}
	return region;
}

/* Sends the region's last bytes, which shows that the card was given its pages. */
static void check_region(struct connection link, const struct ibv_mr *mr)
{
	uint32_t length = mr->length < 3 * PAGE_BYTES ? mr->length : 3 * PAGE_BYTES;
	uint8_t *bytes = (uint8_t *)mr->addr + mr->length - length;
	struct ibv_sge source = { (uintptr_t)bytes, length, mr->lkey };
	struct ibv_sge target = piece(link.to, 0, length);
	struct ibv_send_wr request = {
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	post_receive(link.to, 0, &target, 1);
	post_send(link.from, &request);
	require_completion(link.from, 0, IBV_WC_SUCCESS);
	require_completion(link.to, 0, IBV_WC_SUCCESS);
	memcpy(link.to->expected, bytes, length);
	verify_memory(link.to);
}

/* The first registration is not counted, so the figure is that of a program that keeps at it. */
static void registrations(const struct route *route, const char *label, void *start, size_t length,
			  int rounds)
{
	struct connection link = connection_open(route, (struct endpoint_options){ IBV_QPT_RC });

	for (int round = -1; round < rounds; round++) {
		struct ibv_mr *mr;

		if (!round)
			begin(route, label);
		require((mr = ibv_reg_mr(link.from->pd, start, length, ALL_ACCESS)));
		if (round == rounds - 1)
			check_region(link, mr);
		require_equal(ibv_dereg_mr(mr), 0);
	}
	end(route, label, rounds);
	connection_close(link);
}

static void small_pages(const struct route *route)
{
	registrations(route, "registration/1 GiB in small pages", map_region(0), REGION_BYTES, 1);
}

static void huge_pages(const struct route *route)
{
	registrations(route, "registration/1 GiB in huge pages", map_region(MFD_HUGETLB), REGION_BYTES, 1);
}

static void one_page(const struct route *route)
{
	uint8_t *page = valloc(PAGE_BYTES);

	require(page);
	registrations(route, "registration/one page", memset(page, 7, PAGE_BYTES), PAGE_BYTES, ROUNDS);
}

static void qp_churn(const struct route *route)
{
	static const char label[] = "QP churn";
	struct endpoint *self = endpoint_open(route->from, (struct endpoint_options){ IBV_QPT_RC });

	for (int round = -1; round < ROUNDS; round++) {
		if (!round)
			begin(route, label);
		require_equal(ibv_destroy_qp(self->qp), 0);
		endpoint_create_qp(self);
		endpoint_ready_to_receive(self, self);
		endpoint_ready_to_send(self);
	}
	end(route, label, ROUNDS);
	post_receive(self, 1, NULL, 0);
	post_send(self, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND });
	require_completion(self, 1, IBV_WC_SUCCESS);
	endpoint_close(self);
}

/* The driver sends the request from one port, and answers it at the other. */
static void mads(const struct route *route)
{
	static const char label[] = "MAD round trip";
	int classes[] = { IB_SMI_CLASS, IB_SMI_DIRECT_CLASS, IB_PERFORMANCE_CLASS };
	struct endpoint *peer = endpoint_open(route->to, (struct endpoint_options){ IBV_QPT_UD });
	struct ibmad_port *port = mad_rpc_open_port(route->from.device->name, route->from.number,
						    classes, COUNT(classes));
	ib_portid_t address = { .lid = peer->lid };
	uint8_t reply[IB_MAD_SIZE];

	require(port);
	begin(route, label);
	for (int round = 0; round < ROUNDS; round++) {
		ib_portid_t agent = address;

		require(smp_query_via(reply, &address, IB_ATTR_PORT_INFO, 0, 60000, port));
		require_equal(mad_get_field(reply, 0, IB_PORT_LID_F), peer->lid);
		require(pma_query_via(reply, &agent, route->to.number, 60000, IB_GSI_PORT_COUNTERS, port));
		require_equal(mad_get_field(reply, 0, IB_PC_PORT_SELECT_F), route->to.number);
	}
	end(route, label, 2 * ROUNDS);
	mad_rpc_close_port(port);
	endpoint_close(peer);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(small_pages), CASE(huge_pages), CASE(one_page), CASE(qp_churn), CASE(mads),
	};

	return run_cases(argc, argv, cases, COUNT(cases));
}
