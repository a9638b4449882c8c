/** What a span says of its record: in OpenTelemetry's names where it has them, and else under `weirgate.`. */
import type { Attributes } from '@opentelemetry/api';
import type { ObservedRequest } from '../guard/observer.js';
import type { AttemptRecord, RequestRecord } from '../telemetry/records/record.js';

type Ending = Pick<RequestRecord, 'outcome' | 'status' | 'grpcStatus' | 'refused'>;

const KNOWN_METHOD = /^(GET|HEAD|POST|PUT|DELETE|CONNECT|OPTIONS|TRACE|PATCH|QUERY)$/;

/** The path is left out, as in the access log. */
export function ofArrival({ method, path, isMethod }: ObservedRequest): Attributes {
  if (isMethod === true) return { 'rpc.system.name': 'grpc', 'rpc.method': path.slice(1) };
  return { 'http.request.method': KNOWN_METHOD.test(method) ? method : '_OTHER' };
}

export function ofRecord(record: RequestRecord): Attributes {
  return {
    'weirgate.name': record.name,
    'weirgate.route': record.route,
    'weirgate.outcome': record.outcome,
    'weirgate.refused': record.refused,
    'weirgate.observed': record.observed,
    'weirgate.criticality': record.criticality,
    'weirgate.tenant': record.tenant,
    'weirgate.wait_ms': record.waitMs,
    'error.type': errorTypeOf(record),
  };
}

export function ofAttempt(record: AttemptRecord): Attributes {
  const [, host, port] = /^(?:\w+:\/\/)?\[?([^/]*?)\]?(?::(\d+))?(?:\/|$)/.exec(record.node) ?? [];
  return {
    'weirgate.node': record.node,
    'weirgate.outcome': record.outcome,
    'server.address': host,
    'server.port': port === undefined ? undefined : Number(port),
    'error.type': errorTypeOf(record) && (record.error?.match(/^[A-Z_\d]+$/)?.[0] ?? errorTypeOf(record)),
    ...ofAnswer(record),
  };
}

export function ofAnswer({ status, grpcStatus }: Ending): Attributes {
  return { 'http.response.status_code': status, 'rpc.grpc.status_code': grpcStatus };
}

/** A caller that gives up, like a hedge that loses, is no error. */
export function errorTypeOf({ outcome, refused }: Ending): string | undefined {
  return outcome === 'success' || outcome === 'cancelled' ? undefined : (refused ?? outcome);
}
