// SPDX-License-Identifier: GPL-2.0

#include <infiniband/umad.h>
#include <infiniband/umad_sa_mcm.h>
#include <infiniband/umad_types.h>
#include <stdlib.h>
#include <unistd.h>

#include "group.h"

#define SA_TIMEOUT_MS 10000
#define SA_RETRIES 5
#define MAX_PROBES 1000

/* Joins or leaves, and returns the group's LID. */
static uint16_t ask_administrator(const struct endpoint *self, const union ibv_gid *gid,
				  uint8_t method)
{
	int port = umad_open_port(self->port.device->name, self->port.number);
	int agent = umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, NULL);
	int length = sizeof(struct umad_sa_packet);
	void *buffer = calloc(1, umad_size() + length);
	struct umad_sa_packet *packet = umad_get_mad(buffer);
	struct umad_sa_mcmember_record *record = (void *)packet->data;
	struct ibv_port_attr attributes;
	uint16_t lid;

	require(port >= 0 && agent >= 0 && buffer);
	require_equal(ibv_query_port(self->context, self->port.number, &attributes), 0);
	packet->mad_hdr = (struct umad_hdr){
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.class_version = UMAD_SA_CLASS_VERSION,
		.method = method,
		.attr_id = htobe16(UMAD_SA_ATTR_MCMEMBER_REC),
	};
	packet->comp_mask = htobe64(UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
				    UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_PKEY |
				    UMAD_SA_MCM_COMP_MASK_SL | UMAD_SA_MCM_COMP_MASK_FLOW_LABEL |
				    UMAD_SA_MCM_COMP_MASK_TCLASS | UMAD_SA_MCM_COMP_MASK_JOIN_STATE);
	memcpy(record->mgid, gid, sizeof(*gid));
	require_equal(ibv_query_gid(self->context, self->port.number, 0, (void *)record->portgid), 0);
	record->qkey = htobe32(QKEY);
	record->pkey = htobe16(0xffff);
	record->scope_state = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER;

	umad_set_addr(buffer, attributes.sm_lid, 1, attributes.sm_sl, UMAD_QKEY);
	require_equal(umad_send(port, agent, buffer, length, SA_TIMEOUT_MS, SA_RETRIES), 0);
	require_equal(umad_recv(port, buffer, &length, -1), agent);
	require_equal(umad_status(buffer), 0);
	require_equal(be16toh(packet->mad_hdr.status), 0);
	lid = be16toh(record->mlid);
	free(buffer);
	umad_close_port(port);
	return lid;
}

/* The administrator answers before it programs the switches. The probe's QP takes the stragglers. */
static void wait_for_route(struct endpoint *sender, struct port port, const struct group *group)
{
	struct endpoint *probe = endpoint_open(port, sender->options);
	struct ibv_sge room = piece(probe, 0, GRH_BYTES);
	struct ibv_send_wr request = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { sender->ah, MULTICAST_QPN, QKEY },
	};
	struct ibv_wc got;

	endpoint_ready_to_receive(probe, sender);
	require_equal(ibv_attach_mcast(probe->qp, &group->gid, group->lid), 0);
	for (int posted = 0; posted < QUEUE_DEPTH; posted++)
		post_receive(probe, 0, &room, 1);
	do {
		require(++request.imm_data < MAX_PROBES);
		post_send(sender, &request);
		require_completion(sender, 0, IBV_WC_SUCCESS);
		usleep(50000);
	} while (!ibv_poll_cq(probe->cq, 1, &got));
	while (got.imm_data != request.imm_data)
		got = require_completion(probe, 0, IBV_WC_SUCCESS);
	require_equal(ibv_detach_mcast(probe->qp, &group->gid, group->lid), 0);
	endpoint_close(probe);
}

struct group group_open(struct endpoint *sender, struct endpoint *receiver)
{
	/* Transient and link-local. The process's id keeps apart what a failed case left. */
	struct group group = { .gid.global = { htobe64(0xff12ULL << 48), htobe64(getpid()) } };
	struct ibv_ah_attr address = { .is_global = 1, .port_num = sender->port.number };

	group.lid = ask_administrator(sender, &group.gid, UMAD_METHOD_SET);
	require_equal(ask_administrator(receiver, &group.gid, UMAD_METHOD_SET), group.lid);
	address.dlid = group.lid;
	address.grh.dgid = group.gid;
	require_equal(ibv_destroy_ah(sender->ah), 0);
	require((sender->ah = ibv_create_ah(sender->pd, &address)));
	wait_for_route(sender, receiver->port, &group);
	return group;
}

void group_close(struct group *group, struct endpoint *sender, struct endpoint *receiver)
{
	ask_administrator(sender, &group->gid, UMAD_SA_METHOD_DELETE);
	if (receiver->lid != sender->lid)
		ask_administrator(receiver, &group->gid, UMAD_SA_METHOD_DELETE);
}
