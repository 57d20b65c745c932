#pragma once

#include "api/admission.h"

namespace firn::api {

// What a handler of any protocol has, once Admit has let its request in.
struct AdmittedCall {
  const Services& services;
  authz::Authorizer& authorizer;

  catalog::Catalog& catalog() const { return services.catalog; }
  const catalog::Context& context() const { return catalog().context; }
  db::Database& database() const { return context().database; }
  const table::Warehouse& warehouse() const { return context().warehouse; }
  const access::Principal& principal() const { return authorizer.principal(); }
  authz::VisibleCatalog& view() const { return authorizer.view(); }

  // Whether the caller could do that on a table or a namespace. It refuses and records nothing.
  template <class Thing>
  Result<bool> May(access::Actions actions, const Thing& thing) const {
    const access::Resource resource = FIRN_TRY(view().Resolve(thing));
    return view().Allows(actions, resource);
  }
};

inline http::Response NoContent() { return {204}; }

}  // namespace firn::api
