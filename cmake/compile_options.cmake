# The compiler options of every target of the project.
function(tilewise_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Fused multiply-adds are written out, so that results do not depend on the compiler.
  target_compile_options(${target} PRIVATE -ffp-contract=off -Wall -Wextra -Wshadow
                         $<$<BOOL:${TILEWISE_WERROR}>:-Werror>)
  if(MINGW)
    # With nothing inlined, one std::visit of an Operator has more symbols than an object file holds.
    target_compile_options(${target} PRIVATE -Wa,-mbig-obj $<$<CONFIG:Debug>:-O1>)
  endif()
endfunction()
