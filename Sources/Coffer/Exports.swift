// `import Coffer` is all that a user writes.
@_exported import CofferCore
@_exported import CofferEngine
@_exported import CofferKeys
@_exported import CofferPolicy
@_exported import CofferSQL
@_exported import CofferSchema
@_exported import CofferStorage
