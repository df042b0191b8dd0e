# Runs at installation, and writes the files that the program itself generates.
function(install_generated what path)
  set(file "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${path}")
  cmake_path(GET path PARENT_PATH folder)
  message(STATUS "Installing: ${file}")
  file(INSTALL DESTINATION "${CMAKE_INSTALL_PREFIX}/${folder}" TYPE DIRECTORY FILES "")
  execute_process(COMMAND "${TRIAS_PROGRAM}" generate ${what} ${ARGN} OUTPUT_FILE "${file}"
                  COMMAND_ERROR_IS_FATAL ANY)
  file(CHMOD "${file}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${CMAKE_INSTALL_PREFIX}/${path}" PARENT_SCOPE)
endfunction()

install_generated(man share/man/man1/trias.1.gz COMMAND gzip -9n)
install_generated(completion share/bash-completion/completions/trias)
