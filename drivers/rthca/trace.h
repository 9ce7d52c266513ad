/* SPDX-License-Identifier: GPL-2.0 */

#undef TRACE_SYSTEM
#define TRACE_SYSTEM rthca

#if !defined(_RTHCA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _RTHCA_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(rthca_command,
	TP_PROTO(const char *device, u16 opcode, u8 opcode_modifier, u32 modifier, u8 status),
	TP_ARGS(device, opcode, opcode_modifier, modifier, status),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, modifier)
		__field(u16, opcode)
		__field(u8, opcode_modifier)
		__field(u8, status)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->modifier = modifier;
		__entry->opcode = opcode;
		__entry->opcode_modifier = opcode_modifier;
		__entry->status = status;
	),
	TP_printk("%s opcode=%#x opcode_modifier=%u modifier=%#x status=%#x", __get_str(device),
		  __entry->opcode, __entry->opcode_modifier, __entry->modifier, __entry->status)
);

TRACE_EVENT(rthca_event,
	TP_PROTO(const char *device, u32 eqn, u8 type, u8 subtype, u32 number),
	TP_ARGS(device, eqn, type, subtype, number),
	TP_STRUCT__entry(
		__string(device, device)
		__field(u32, eqn)
		__field(u32, number)
		__field(u8, type)
		__field(u8, subtype)
	),
	TP_fast_assign(
		__assign_str(device);
		__entry->eqn = eqn;
		__entry->number = number;
		__entry->type = type;
		__entry->subtype = subtype;
	),
	TP_printk("%s eqn=%u type=%#x subtype=%#x number=%#x", __get_str(device), __entry->eqn,
		  __entry->type, __entry->subtype, __entry->number)
);

TRACE_EVENT(rthca_error_completion,
	TP_PROTO(u32 qpn, u32 cqn, bool is_send, u8 syndrome, u8 vendor_syndrome),
	TP_ARGS(qpn, cqn, is_send, syndrome, vendor_syndrome),
	TP_STRUCT__entry(
		__field(u32, qpn)
		__field(u32, cqn)
		__field(bool, is_send)
		__field(u8, syndrome)
		__field(u8, vendor_syndrome)
	),
	TP_fast_assign(
		__entry->qpn = qpn;
		__entry->cqn = cqn;
		__entry->is_send = is_send;
		__entry->syndrome = syndrome;
		__entry->vendor_syndrome = vendor_syndrome;
	),
	TP_printk("qpn=%#x cqn=%#x %s syndrome=%#x vendor_syndrome=%#x", __entry->qpn, __entry->cqn,
		  __entry->is_send ? "send" : "receive", __entry->syndrome,
		  __entry->vendor_syndrome)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH rthca
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
